package law

import (
	"slices"
	"testing"
	"time"
)

// taught returns a loop that has learned the limit of s, and has nothing in flight.
func taught(s server) *loop {
	l := newLoop(Options{}, Given{Workers: 32}, 200*ms)
	l.run(s, 30*sec)
	for len(l.flying) > 0 {
		l.land()
	}
	return l
}

func TestOnlyRefusalsThatMayBeLoadTeachALimit(t *testing.T) {
	for kind := Unknown; kind <= Broken; kind++ {
		l := taught(capOf(10, kind))
		if want := kind == Throttled || kind == TimedOut; kind != Busy && l.limited() != want {
			t.Errorf("kind %d: learned %d workers and %.1f a second", kind, l.Workers(), l.PerSecond(l.now))
		}
	}
}

func TestALowStartGrowsUntilItIsNoLimit(t *testing.T) {
	l := newLoop(Options{Start: 2}, Given{Workers: 64}, 100*ms)
	var limits []int
	for range 300 {
		limits = append(limits, l.Workers())
		l.run(healthy, 10*ms)
	}
	if got, want := slices.Compact(limits), []int{2, 3, 4, 6, 10, 18, 34, 0}; !slices.Equal(got, want) {
		t.Errorf("the concurrency went %v, want %v", got, want)
	}
}

func TestTheConcurrencyIsNeverCutUnderMin(t *testing.T) {
	l, s := newLoop(Options{Min: 8}, Given{Workers: 32}, 200*ms), capOf(3, Throttled)
	for range 3000 {
		if l.run(s, 10*ms); l.Workers() > 0 && l.Workers() < 8 {
			t.Fatalf("cut to %d", l.Workers())
		}
	}
}

func TestQueueingTellsALimitSetByLatency(t *testing.T) {
	for _, latency := range []bool{false, true} {
		h := NewHost(Options{Start: 1000, Latency: latency})
		for range 2 * largestCohort {
			h.Observe(start+sec, Outcome{Stamp: h.Sent(start, 64), Kind: Success})
			if h.Queueing() {
				break
			}
		}
		if h.Queueing() != latency || latency && h.Workers() != 32 {
			t.Errorf("Latency %t: Queueing is %t, with %d workers", latency, h.Queueing(), h.Workers())
		}
	}
}

func TestAnIdleHostForgetsItsLimitsWithinMinutes(t *testing.T) {
	for name, s := range map[string]server{"a cap": capOf(10, Throttled), "a window": fixedWindowOf(200, 5*sec)} {
		l := taught(s)
		if l.Rested(l.now + 4*time.Minute) {
			t.Errorf("%s: rested after four minutes", name)
		}
		l.now += 6 * time.Minute
		if !l.Rested(l.now) || l.PaceAt(l.now, 0) > l.now || l.limited() {
			t.Errorf("%s: still known after six minutes", name)
		}
	}
}

func TestForgetDropsALearnedLimitAtOnce(t *testing.T) {
	l := taught(bucketOf(50, 50, Throttled, sec))
	was := l.limited()
	if l.Forget(); !was || l.limited() {
		t.Errorf("limited was %t and is %t", was, l.limited())
	}
}

func TestARequestThatNeverLeftCostsNoTimeAndBreaksNoRun(t *testing.T) {
	l := taught(bucketOf(50, 50, Throttled, sec))
	now := max(l.now, l.PaceAt(l.now, 0))
	for range shortestRun {
		s := l.Sent(now, 1)
		paced := l.PaceAt(now, 0)
		if l.Unsent(now, s); paced <= now || l.PaceAt(now, 0) > now {
			t.Fatalf("the next was due in %v, and after Unsent in %v", paced-now, l.PaceAt(now, 0)-now)
		}
		l.Observe(now, Outcome{Stamp: l.Sent(now, 1), Kind: Failed})
		now = l.PaceAt(now, 0)
	}
	if !l.Outage(now).Down {
		t.Error("the failures were not taken as a run")
	}
}

func TestAnOutageGetsOnlyProbesAndLeavesNoLimitBehind(t *testing.T) {
	for _, kind := range []Kind{Busy, Failed, Unreachable} {
		l := newLoop(Options{}, Given{Workers: 32}, 200*ms)
		l.run(healthy, 5*sec)
		l.run(always(kind), sec)
		before := l.seq
		if l.run(always(kind), 2*time.Minute); l.seq-before > 16 || l.Rested(l.now) {
			t.Errorf("kind %d: %d requests in two minutes, and Rested is %t", kind, l.seq-before, l.Rested(l.now))
		}
		l.run(healthy, 11*sec)
		if goodput, _ := l.run(healthy, 5*sec); goodput < 150 {
			t.Errorf("kind %d: %.0f a second of 160 afterwards", kind, goodput)
		}
	}
}

func TestTheRetryBudgetDoesNotApplyWhileTheHostIsDown(t *testing.T) {
	h := NewHost(Options{})
	for range retryReserve {
		h.MayRetry(start)
	}
	answer := func(kind Kind) { h.Observe(start, Outcome{Stamp: h.Sent(start, 0), Kind: kind}) }
	spent := h.MayRetry(start)
	answer(Success)
	earned, spentAgain := h.MayRetry(start), h.MayRetry(start)
	for range shortestRun {
		answer(Failed)
	}
	if got := [...]bool{spent, earned, spentAgain, h.MayRetry(start)}; got != [...]bool{false, true, false, true} {
		t.Errorf("spent, after a success, spent again and down, MayRetry is %v", got)
	}
}

func TestTheRetryBudgetDoesNotApplyWhile503sAreSlowingTheHost(t *testing.T) {
	for kind, want := range map[Kind]bool{Busy: true, Throttled: false} {
		l := newLoop(Options{}, Given{Workers: 32}, 200*ms)
		l.run(bucketOf(50, 10, kind, 0), time.Minute)
		for range 1000 {
			l.MayRetry(l.now)
		}
		if got := l.MayRetry(l.now); got != want || !l.limited() {
			t.Errorf("kind %d: MayRetry is %t, and limited %t", kind, got, l.limited())
		}
	}
}
