package tally_test

import (
	"math"
	"testing"
	"time"

	"github.com/polite/polite/internal/tally"
)

const (
	ms    = time.Millisecond
	sec   = time.Second
	start = time.Hour
)

func near(got, want, share float64) bool { return math.Abs(got-want) <= share*want }

// send counts one request in every gap for the given time, and returns its end.
func send(n *tally.Tally, from, gap, length time.Duration) time.Duration {
	for now := from; now < from+length; now += gap {
		n.Send(now, 1)
	}
	return from + length
}

func TestRecentRateFollowsAChangeWithinSeconds(t *testing.T) {
	var n tally.Tally
	now := start
	for _, perSecond := range []time.Duration{100, 5, 50} {
		now = send(&n, now, sec/perSecond, 12*sec)
		if got := n.Recent(now).PerSecond; !near(got, float64(perSecond), 0.05) {
			t.Errorf("%.1f a second, want %d", got, perSecond)
		}
	}
	if want := int64(12 * (100 + 5 + 50)); n.Sent != want {
		t.Errorf("Sent is %d, want %d", n.Sent, want)
	}
}

func TestRecentLooksFurtherBackWhenRequestsAreFew(t *testing.T) {
	var n tally.Tally
	now := send(&n, start, 12*sec, 10*time.Minute)
	if got := n.Recent(now - 6*sec).PerSecond; !near(got, 1.0/12, 0.1) {
		t.Errorf("%.3f a second, want one in 12", got)
	}
}

func TestRecentStartsAgainAfterALongSilence(t *testing.T) {
	var n tally.Tally
	n.Throttle(start)
	now := send(&n, start, 10*ms, 4*sec)
	now = send(&n, now+time.Hour, 100*ms, 2*sec)
	if got := n.Recent(now); !near(got.PerSecond, 10, 0.01) || got.Throttled != 0 {
		t.Errorf("%+v, want 10 a second and no throttles", got)
	}
}

func TestRecentIsZeroUntilTimeHasPassed(t *testing.T) {
	var n tally.Tally
	before := n.Recent(start)
	n.Send(start, 1)
	if after := n.Recent(start); before != (tally.Recent{}) || after != (tally.Recent{}) {
		t.Errorf("%+v, then %+v", before, after)
	}
}

func TestTroubleIsAShareOfWhatWasReallySent(t *testing.T) {
	var n tally.Tally
	n.Send(start, 11)
	n.Send(start, -1)
	n.Throttle(start)
	n.Throttle(start)
	n.TimeOut(start)
	want := tally.Recent{PerSecond: 5, Throttled: 0.2, TimedOut: 0.1, Failed: 0.1}
	if got := n.Recent(start + 2*sec); got != want || n.Sent != 10 || n.Throttled != 2 {
		t.Errorf("%+v of %d sent and %d throttled, want %+v of 10 and 2", got, n.Sent, n.Throttled, want)
	}
}

func TestWaitsAreSummedOverCallersButStoodOnlyOnce(t *testing.T) {
	var n tally.Tally
	n.Wait(start, start+sec, 2, 30)
	n.Wait(start+sec, start+3*sec, 5, 1)
	if want := [tally.Causes]time.Duration{2: 30 * sec, 5: 2 * sec}; n.Waited != want {
		t.Errorf("Waited is %v, want %v", n.Waited, want)
	}
	if got, want := n.Recent(start+4*sec).Stood, [tally.Causes]float64{2: 0.25, 5: 0.5}; got != want {
		t.Errorf("Stood is %v, want %v", got, want)
	}
	if got := n.Recent(start + 20*sec).Stood; got != [tally.Causes]float64{} {
		t.Errorf("Stood is %v long after the last wait", got)
	}
}

func add(h *tally.Histogram, n int, d time.Duration) {
	for range n {
		h.Add(d)
	}
}

func TestHistogramHoldsEachDurationToWithinAnEighth(t *testing.T) {
	for d := 20 * time.Microsecond; d < 9*time.Minute; d += d / 17 {
		var h tally.Histogram
		h.Add(d)
		if got := h.Quantile(0.5); !near(float64(got), float64(d), 0.125) {
			t.Errorf("%v reads as %v", d, got)
		}
	}
}

func TestHistogramPutsExtremesInItsEndBuckets(t *testing.T) {
	var h tally.Histogram
	if got := h.Quantile(0.5); got != 0 {
		t.Errorf("with no samples the median is %v", got)
	}
	h.Add(-sec)
	h.Add(math.MaxInt64)
	if low, high := h.Quantile(0), h.Quantile(1); low <= 0 || low > 20*time.Microsecond || high < 8*time.Minute {
		t.Errorf("the range is %v to %v", low, high)
	}
}

func TestQuantilesTellTheTailFromTheMiddle(t *testing.T) {
	var h tally.Histogram
	add(&h, 90, 10*ms)
	add(&h, 8, 100*ms)
	add(&h, 2, sec)
	for q, want := range map[float64]time.Duration{0.5: 10 * ms, 0.9: 10 * ms, 0.905: 100 * ms, 0.99: sec} {
		if got := h.Quantile(q); !near(float64(got), float64(want), 0.125) {
			t.Errorf("quantile %v is %v, want about %v", q, got, want)
		}
	}
}

func TestOldSamplesFadeHoweverManyTheyWere(t *testing.T) {
	var h tally.Histogram
	add(&h, 100_000, sec)
	add(&h, 8000, ms)
	if got := h.Quantile(0.99); got > 2*ms {
		t.Errorf("P99 is still %v", got)
	}
}

func TestSlowdownShowsAChangeUntilItHasBecomeUsual(t *testing.T) {
	var h tally.Histogram
	for _, step := range []struct {
		n    int
		d    time.Duration
		want float64
	}{{1, 10 * ms, 1}, {100, 10 * ms, 1}, {150, 40 * ms, 4}, {20_000, 40 * ms, 1}, {200, 5 * ms, 1}, {150, 40 * ms, 8}} {
		add(&h, step.n, step.d)
		if got := h.Slowdown(); !near(got, step.want, 0.1) {
			t.Errorf("after %d of %v: %.2f, want %v", step.n, step.d, got, step.want)
		}
	}
}
