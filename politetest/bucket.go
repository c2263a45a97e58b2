package politetest

import (
	"net/http"
	"strconv"
	"time"

	"github.com/polite/polite"
)

// rounding is forgiven, since a client's clock cannot divide a second by three.
const rounding = time.Microsecond

// A bucket is a token bucket that starts full. One with no rate is no limit.
type bucket struct {
	perSecond float64
	size      float64
	spent     float64
	at        time.Time // of the last refill
}

// jitterRoom is the size of bucket that lets a request come a little early.
func jitterRoom(r polite.Rate) float64 {
	return 1 + float64(r.N)/4/max(1, r.Per.Seconds())
}

// refill brings the bucket up to now. Its size is r.Burst, if that is set.
func (b *bucket) refill(now time.Time, r polite.Rate, size float64) {
	if r.N <= 0 || r.Per <= 0 {
		return
	}
	if r.Burst > 0 {
		size = float64(r.Burst)
	}
	b.perSecond, b.size = float64(r.N)/r.Per.Seconds(), size
	b.spent = max(0, b.spent-now.Sub(b.at).Seconds()*b.perSecond)
	b.at = now
}

// holds reports whether a full bucket could pay n.
func (b *bucket) holds(n int) bool { return b.perSecond == 0 || float64(n) <= b.size }

// wait is the time until the bucket can pay n.
func (b *bucket) wait(n int) time.Duration {
	if b.perSecond == 0 {
		return 0
	}
	return max(0, b.timeFor(b.spent+float64(n)-b.size)-rounding)
}

func (b *bucket) take(n int) { b.spent += float64(n) }

func (b *bucket) timeFor(n float64) time.Duration {
	return time.Duration(n / b.perSecond * float64(time.Second))
}

func (b *bucket) describe(h http.Header, unit string) {
	if b.perSecond == 0 {
		return
	}
	remaining := b.size - b.spent + rounding.Seconds()*b.perSecond
	h.Set("X-Ratelimit-Limit-"+unit, strconv.Itoa(int(b.size)))
	h.Set("X-Ratelimit-Remaining-"+unit, strconv.Itoa(int(min(remaining, b.size))))
	h.Set("X-Ratelimit-Reset-"+unit, b.timeFor(b.spent).Round(time.Millisecond).String())
}
