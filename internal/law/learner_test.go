package law

import (
	"testing"
	"time"
)

// strays returns a server that throttles one request in every gap, whatever the load.
func strays(gap, wait time.Duration) server {
	due := start + sec
	return func(now time.Duration, _ int) (Kind, time.Duration) {
		if now < due {
			return Success, 0
		}
		due = now + gap
		return Throttled, wait
	}
}

func (l *loop) limited() bool { return l.Workers() > 0 || l.PerSecond(l.now) > 0 }

func TestAHiddenLimitIsFoundAndThenForgottenOnceItIsLifted(t *testing.T) {
	for name, c := range map[string]struct {
		server  server
		goodput float64
		workers int // 0: the rate is to blame
	}{
		"a rate":             {bucketOf(50, 10, Throttled, 0), 50, 0},
		"a rate with a wait": {bucketOf(50, 50, Throttled, sec), 50, 0},
		"a rate with 503s":   {bucketOf(50, 10, Busy, 0), 50, 0},
		"a very low rate":    {bucketOf(0.5, 3, Throttled, 2*sec), 0.5, 0},
		"a cap":              {capOf(10, Throttled), 50, 10},
		"a cap with 503s":    {capOf(10, Busy), 50, 10},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLoop(Options{}, Given{Workers: 32}, 200*ms)
			l.run(c.server, time.Minute)
			if goodput, refused := l.run(c.server, 3*time.Minute); goodput < 0.95*c.goodput || refused > 0.03 {
				t.Errorf("%.1f a second of %v, with %.1f%% refused", goodput, c.goodput, 100*refused)
			}
			workers, rate := l.Workers(), l.PerSecond(l.now)
			if !near(float64(workers), float64(c.workers), 0.11) || c.workers == 0 && !near(rate, c.goodput, 0.1) || c.workers > 0 && rate > 0 {
				t.Errorf("learned %d workers and %.1f a second", workers, rate)
			}
			for lifted := l.now; l.limited(); l.run(healthy, sec) {
				if l.now > lifted+5*time.Minute {
					t.Fatalf("%d workers and %.1f a second remain", l.Workers(), l.PerSecond(l.now))
				}
			}
		})
	}
}

func TestALimitThatDropsIsFollowedDown(t *testing.T) {
	for name, c := range map[string][2]server{
		"a rate":           {bucketOf(100, 10, Throttled, 0), bucketOf(20, 10, Throttled, 0)},
		"a cap":            {capOf(20, Throttled), capOf(4, Throttled)},
		"a cap to a rate":  {capOf(20, Throttled), bucketOf(20, 10, Throttled, 0)},
		"noise to a limit": {noiseOf(0.1, Throttled), bucketOf(20, 10, Throttled, 0)},
	} {
		l := newLoop(Options{}, Given{Workers: 32}, 200*ms)
		l.run(c[0], time.Minute)
		l.run(c[1], time.Minute)
		if goodput, refused := l.run(c[1], time.Minute); goodput < 18 || refused > 0.05 {
			t.Errorf("%s: %.1f a second of 20, with %.1f%% refused", name, goodput, 100*refused)
		}
	}
}

func TestAFixedWindowIsSpentInFullForAboutOneRefusal(t *testing.T) {
	l, s := newLoop(Options{}, Given{Workers: 32}, 100*ms), fixedWindowOf(200, 10*sec)
	l.run(s, time.Minute)
	if goodput, refused := l.run(s, 2*time.Minute); goodput < 19.5 || refused > 2.0/200 || l.learner.window.length == 0 {
		t.Errorf("%.1f a second of 20, with %.1f%% refused, in a window of %v", goodput, 100*refused, l.learner.window.length)
	}
}

func TestASlidingWindowIsSpentInFull(t *testing.T) {
	for _, length := range []time.Duration{3 * sec, 10 * sec} {
		l, s := newLoop(Options{}, Given{Workers: 32}, 100*ms), slidingWindowOf(300, length)
		if goodput, refused := l.run(s, 30*length); goodput < 0.9*300/length.Seconds() || refused > 0.02 {
			t.Errorf("%.0f of 300 in each %v, with %.1f%% refused", goodput*length.Seconds(), length, 100*refused)
		}
	}
}

func TestARateUnderOneInEachWaitIsFound(t *testing.T) {
	l, s := newLoop(Options{}, Given{Workers: 8}, 10*ms), bucketOf(0.15, 2, Throttled, sec)
	l.run(s, 3*time.Minute)
	if goodput, refused := l.run(s, 10*time.Minute); goodput < 0.13 || refused > 0.2 {
		t.Errorf("%.2f a second of 0.15, with %.0f%% refused", goodput, 100*refused)
	}
}

func TestAPacedRunIsNotJudgedInLessThanARoundTrip(t *testing.T) {
	for length, want := range map[time.Duration]bool{20 * ms: false, 100 * ms: true} {
		l := newLearner(start, 1)
		l.pace, l.active[told] = pace{base: 1000, from: start, horizon: time.Hour}, true
		l.restart(start, 0)
		o := Outcome{Stamp: Stamp{seq: 20, At: start + length}, Kind: Throttled}
		if got := l.convinced(o.At+100*ms, o, told, 120, Given{}); got != want {
			t.Errorf("after %v, judged is %t", length, got)
		}
	}
}

func TestARequestThatKeepsFailingWaitsAGapForEachFailure(t *testing.T) {
	l := newLearner(start, 1)
	l.pace = pace{base: 1, from: start, horizon: time.Hour}
	l.sent(Stamp{seq: 1, At: start})
	for attempts, want := range map[int]time.Duration{0: sec, 1: sec, 2: 2 * sec, 3: 3 * sec, 100: longestLull} {
		if got := l.readyAt(start, 1, attempts) - start; got != want {
			t.Errorf("after %d attempts it waits %v, want %v", attempts, got, want)
		}
	}
	if l.pace.trim(start, 1); l.readyAt(start, 1, 3) != start+sec {
		t.Error("it waits longer under a given rate, whose strays come at any pace")
	}
}

func TestNoiseDoesNotRatchetTheRateDown(t *testing.T) {
	for _, kind := range []Kind{Throttled, Busy} {
		for _, share := range []float64{0.02, 0.1, 0.3} {
			l := newLoop(Options{}, Given{Workers: 32}, 400*ms)
			if goodput, _ := l.run(noiseOf(share, kind), 3*time.Minute); goodput < 0.9*80*(1-share) {
				t.Errorf("kind %d, a share of %v: %.1f a second of about 80", kind, share, goodput)
			}
		}
	}
}

func TestALimitIsFoundBesideNoiseOfTheOtherKind(t *testing.T) {
	limit, flaky := bucketOf(50, 10, Throttled, 0), noiseOf(0.1, Busy)
	both := func(now time.Duration, serving int) (Kind, time.Duration) {
		if kind, _ := flaky(now, serving); kind != Success {
			return kind, 0
		}
		return limit(now, serving)
	}
	l := newLoop(Options{}, Given{Workers: 32}, 200*ms)
	l.run(both, time.Minute)
	if goodput, refused := l.run(both, 2*time.Minute); goodput < 45 || refused > 0.15 {
		t.Errorf("%.1f a second of 50, with %.1f%% refused", goodput, 100*refused)
	}
}

func TestWaitsTeachALimitOnlyWhenTheyCostTime(t *testing.T) {
	for name, c := range map[string]struct {
		gap  time.Duration
		want bool
	}{"one alone": {time.Hour, false}, "1% of the time": {100 * sec, false}, "10% of the time": {10 * sec, true}} {
		l, s := newLoop(Options{}, Given{Workers: 8}, 400*ms), strays(c.gap, sec)
		learned := false
		for range 250 {
			l.run(s, sec)
			learned = learned || l.limited()
		}
		if learned != c.want {
			t.Errorf("%s: learned is %t", name, learned)
		}
	}
}

func TestStrayThrottlesOnlyTrimAGivenRate(t *testing.T) {
	l, s := newLoop(Options{}, Given{Workers: 32, Trusted: true, PerSecond: 50}, 100*ms), strays(10*sec, sec)
	l.run(s, 5*sec)
	for range 100 {
		if l.run(s, sec); !near(l.PerSecond(l.now), 49.5, 0.001) || l.Workers() != 0 {
			t.Fatalf("after %v: %.1f a second and %d workers", l.now-start, l.PerSecond(l.now), l.Workers())
		}
	}
}

func TestThrottlesThatKeepComingBackCutAGivenRate(t *testing.T) {
	l, s := newLoop(Options{}, Given{Workers: 32, Trusted: true, PerSecond: 50}, 100*ms), bucketOf(20, 5, Throttled, sec)
	l.run(s, time.Minute)
	if goodput, refused := l.run(s, 2*time.Minute); goodput < 16 || refused > 0.01 {
		t.Errorf("%.1f a second of 20, with %.1f%% refused", goodput, 100*refused)
	}
}

func TestAShortSpellOfThrottlesIsSoonOutgrown(t *testing.T) {
	l := newLoop(Options{}, Given{Workers: 32}, 200*ms)
	l.run(healthy, 10*sec)
	l.run(always(Throttled), 10*sec)
	if goodput, _ := l.run(healthy, 120*sec); goodput < 80 {
		t.Errorf("%.2f a second of 160, over the two minutes after a spell of ten seconds", goodput)
	}
}
