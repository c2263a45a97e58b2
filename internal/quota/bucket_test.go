package quota_test

import (
	"testing"
	"time"

	"github.com/polite/polite/internal/dialect"
)

func TestABucketsResetIsNotAWait(t *testing.T) {
	c := told(t, bucket(30, 0, time.Minute))
	c.wantWait(2*sec, true)
	c.now += 10 * sec
	c.wantRoom(5)
}

func TestABucketKeepsAReserveForOtherUsers(t *testing.T) {
	told(t, bucket(500, 100, time.Minute)).wantRoom(90)
}

func TestABucketFillsNoFurtherThanItsSize(t *testing.T) {
	c := told(t, bucket(30, 0, time.Minute))
	c.now += time.Hour
	c.wantRoom(30)
}

func TestAFullBucketIsTakenToRefillInAMinuteUntilItShowsItsPace(t *testing.T) {
	c := told(t, bucket(30, 30, 0))
	sent := c.wantRoom(30)
	c.wantWait(2*sec, false)
	c.answer(sent[0], bucket(30, 29, 100*ms))
	c.wantWait(100*ms, false)
}

func TestANewerAnswerMovesABucketEitherWay(t *testing.T) {
	for _, remaining := range []int64{2, 30} {
		c := told(t, bucket(40, 10, time.Hour))
		c.now += sec
		c.answer(c.send(), bucket(40, remaining, time.Hour))
		c.wantRoom(int(remaining))
	}
}

func TestAStaleAnswerDoesNotLowerABucketEither(t *testing.T) {
	c := told(t)
	stale := c.send()
	c.now += sec
	c.answer(c.send(), bucket(40, 21, time.Hour))
	c.answer(stale, bucket(40, 0, time.Hour))
	c.wantRoom(20)
}

func TestABucketCountsRequestsThatOvertookASlowAnswer(t *testing.T) {
	c := told(t)
	slow := c.send()
	for range 4 {
		c.answer(c.send())
	}
	c.answer(slow, bucket(40, 10, time.Hour))
	c.wantRoom(6)
}

func TestABucketOfUnknownSizeIsFollowedAsAWindow(t *testing.T) {
	told(t, bucket(dialect.Unknown, 0, time.Minute)).wantWait(time.Minute, true)
}

func TestFollowingABucketKeepsItsPaceWithNoRefusal(t *testing.T) {
	const size, perSecond, length = 100, 50.0, 30 * sec
	// At the longest round trip more than a whole bucket is under way, and the margin costs some pace.
	for roundTrip, share := range map[time.Duration]float64{10 * ms: 1, 300 * ms: 1, 3 * sec: 0.8} {
		c := told(t, bucket(size, size, 0))
		level, served := float64(size), 0
		due := map[time.Duration][]func(){}
		for end := c.now + length; c.now < end; c.now += 10 * ms {
			level = min(size, level+perSecond/100)
			for _, answer := range due[c.now] {
				answer()
			}
			for at, _ := c.ReadyAt(c.now, c.cost); at <= c.now; at, _ = c.ReadyAt(c.now, c.cost) {
				if level--; level < 0 {
					t.Fatalf("round trip %v: refused after %d", roundTrip, served)
				}
				served++
				m, q := c.send(), bucket(size, int64(level), time.Duration((size-level)/perSecond*1e9))
				due[c.now+roundTrip] = append(due[c.now+roundTrip], func() { c.answer(m, q) })
			}
		}
		if want := share * perSecond * length.Seconds(); float64(served) < want {
			t.Errorf("round trip %v: %d served, want at least %v", roundTrip, served, want)
		}
	}
}
