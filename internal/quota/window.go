package quota

import (
	"time"

	"github.com/polite/polite/internal/dialect"
)

const (
	// rounding is how far apart two reports of one window's end can be, since
	// resets and the Date header come in whole seconds.
	rounding = time.Second
	// lookAgain is the wait on a spent quota that names no reset.
	lookAgain = time.Second
	// unconfirmed is how long a guess at a new window waits for an answer.
	unconfirmed = time.Minute
)

// A window mirrors a quota that is restored all at once. It is spent freely,
// so a small job under a large quota is not slowed.
type window struct {
	limit, remaining int64
	end              time.Duration
	heard            time.Duration // answers to requests sent after this are news

	// Once a window ends, the next is assumed to be whole until an answer says.
	assumed bool
	opened  int64 // all that had been sent by then
	partial bool  // the last one was not whole, as when a window slides
}

func (w *window) readyAt(now time.Duration, need, sent, unanswered int64) (at time.Duration, sure bool) {
	if now >= w.end {
		w.assumed, w.opened, w.heard, w.end = true, sent, w.end, now+unconfirmed
	}
	if w.assumed {
		spent := sent - w.opened
		if spent == 0 || unanswered == 0 || !w.partial && spent+need <= w.limit {
			return 0, false
		}
		return w.end, false
	}
	if w.limit > 0 {
		need = min(need, w.limit)
	}
	if w.remaining-unanswered >= need {
		return 0, false
	}
	return w.end, w.remaining < need
}

// hear reports whether it believed q.
func (w *window) hear(q dialect.Quota, f flight) bool {
	end := f.answered + q.Reset
	if q.Reset == dialect.Unknown {
		end = f.answered + lookAgain
	}
	news := f.sent >= w.heard
	// The reset was read at some moment of the request's flight.
	same := q.Reset != dialect.Unknown && end > w.end-rounding && end < w.end+rounding+f.answered-f.sent

	switch {
	case w.assumed && !news:
		return false
	case w.assumed:
		w.partial = q.Remaining+f.total-w.opened < q.Limit/2
	case f.answered >= w.end && f.sent >= w.end:
	case same && (q.Remaining <= w.remaining || !news || q.Reset > rounding):
		w.end = min(w.end, end)
		if q.Remaining >= w.remaining {
			return false
		}
		end = w.end
	case !news && (q.Remaining >= w.remaining || end < w.end-rounding-(f.answered-f.sent)):
		return false
	}
	w.assumed, w.limit, w.remaining, w.end, w.heard = false, q.Limit, q.Remaining, end, f.answered
	if q.Reset == dialect.Unknown || q.Limit <= 0 {
		w.partial = true
	}
	return true
}
