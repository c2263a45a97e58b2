package polite

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/polite/polite/internal/estimate"
	"github.com/polite/polite/internal/gate"
	"github.com/polite/polite/internal/law"
)

// An attempt is one sending of a request, and the wrappers' record of it. It is
// the context of the request that they pass down, and holds that request and the
// response's body too, so that an attempt costs one allocation. Above 512 bytes that
// would be markedly slower.
type attempt struct {
	context.Context // the caller's

	t       *Transport
	request http.Request

	// Set on the way down.
	*claim // nil once it is released
	host   *host
	note   estimate.Note
	number int32 // from 1

	// Set while the base has it.
	sending, reentered atomic.Bool

	// Set on the way up.
	sent     bool // the base has had it, and must close its body
	bodyless bool
	held     bool // the gate will keep a retry back for verdict.Wait
	kind     law.Kind
	verdict  Verdict
	timeouts *timeouts
	body     body

	// Handed from the attempt before to the gate, and from the gate to the attempt after.
	first   law.Stamp
	arrival int64
}

// A claim is the part of an attempt that is needed only until its slots are
// given back. No code but ours ever sees it, so unlike the rest it can be reused.
type claim struct {
	ticket  gate.Ticket
	lease   *Report       // what it holds in the Store
	shared  *Limits       // as it was priced and granted
	own     *Limits       // likewise, its host's
	edition [2]int        // of the budgets in those two
	arrived time.Duration // at the gate
	waited  time.Duration // there
	sampled bool          // to be traced for CheckPool's sake

	answered time.Duration // when its outcome was known
	raw      io.ReadCloser // the base's body
}

var claims = sync.Pool{New: func() any { return new(claim) }}

func (t *Transport) newAttempt(req *http.Request, number int32) *attempt {
	a := &attempt{Context: req.Context(), t: t, number: number}
	a.request = *req.WithContext(a)
	return a
}

// attemptOf returns the attempt that a wrapper has been handed.
func attemptOf(req *http.Request) *attempt { return req.Context().(*attempt) }

// Value offers the attempt under its Transport, and the place for an estimate.
func (a *attempt) Value(key any) any {
	switch key := key.(type) {
	case *Transport:
		if key == a.t {
			return a
		}
	case estimate.Key:
		return &a.note
	}
	return a.Context.Value(key)
}

// String keeps the request, and so its credentials, out of a printed context.
func (a *attempt) String() string { return "polite.attempt" }

// reenter accounts for a request that has come back to the Transport from below.
// The first is the attempt itself. Any more are some middleware's own, and are booked as debt.
func (a *attempt) reenter() {
	if a.reentered.Swap(true) {
		now := a.t.lock()
		a.t.scheduler.Charge(now, &a.host.Host)
		a.t.unlock(now)
	}
}

// abandoned reports whether the caller has given up. It looks at the clock too, since
// http.Client's Timeout can cancel a request just before its context ends.
func abandoned(ctx context.Context) bool { return ctx.Err() != nil || timeLeft(ctx) <= 0 }

func timeLeft(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return gate.Never
}

// sleep returns the context's error if it ends first.
func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// after returns now+d, or gate.Never if that would overflow.
func after(now, d time.Duration) time.Duration { return now + min(d, gate.Never-now) }
