package quota

import (
	"math"
	"time"

	"github.com/polite/polite/internal/dialect"
)

const (
	// reserveShare of a bucket is left unspent. It is the room that another user of
	// the same quota needs between two of our answers.
	reserveShare = 0.02
	// reorder is how close two requests must be for the network to swap them.
	reorder = 100 * time.Millisecond
	// usualPeriod is assumed for refilling until an answer shows the pace.
	usualPeriod = time.Minute
)

// A bucket mirrors a server's bucket that refills steadily. Its reset is when it
// would be full, which tells the pace of refilling and not how long to wait.
type bucket struct {
	size, perSecond float64
	level           float64
	at              time.Duration // of level
	believed        time.Duration // when the request that last set level was sent
}

func (b *bucket) levelAt(now time.Duration) float64 {
	return min(b.size, b.level+b.perSecond*(now-b.at).Seconds())
}

func (b *bucket) spend(now time.Duration, n int64) {
	b.level, b.at = b.levelAt(now)-float64(n), now
}

func (b *bucket) readyAt(now time.Duration, need int64) time.Duration {
	short := min(b.size, float64(need)+math.Floor(reserveShare*b.size)) - b.levelAt(now)
	if short <= 0 {
		return 0
	}
	return now + time.Duration(min(short/b.perSecond*1e9, math.MaxInt64/4))
}

// hear reports whether it believed q.
func (b *bucket) hear(q dialect.Quota, f flight) bool {
	first := b.size == 0
	if !first && f.sent < b.believed-reorder {
		return false
	}
	current := b.levelAt(f.answered)
	b.size = float64(q.Limit)
	if q.Remaining < q.Limit && q.Reset > 0 {
		b.perSecond = float64(q.Limit-q.Remaining) / q.Reset.Seconds()
	} else if first {
		b.perSecond = b.size / usualPeriod.Seconds()
	}

	// What the bucket earned while the request was away is left as a margin, unless
	// so much is under way that the margin would halve the pace.
	uncounted := float64(max(f.later, f.unanswered))
	earned := min(b.perSecond*(f.answered-f.sent).Seconds(), max(0, uncounted-b.size/2))
	b.level, b.at = float64(q.Remaining)-uncounted+earned, f.answered
	if first || f.sent > b.believed+reorder {
		b.believed = f.sent
	} else {
		b.level = min(b.level, current)
	}
	return true
}
