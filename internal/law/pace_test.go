package law

import (
	"testing"
	"time"
)

func cutBy(s sample, age time.Duration, given float64) *pace {
	p := new(pace)
	p.cut(start, s, false, 1, age, given)
	return p
}

func TestACutLandsBetweenWhatWasAcceptedAndWhatWasRefused(t *testing.T) {
	for name, c := range map[string]struct {
		s     sample
		exact bool
		want  float64
	}{
		"at their geometric mean":        {sample{accepted: 100, length: 10 * sec, offered: 40}, false, 20},
		"counting the wait as time lost": {sample{accepted: 100, length: 2 * sec, wait: 8 * sec, offered: 40}, false, 20},
		"at the goodput if that is sure": {sample{accepted: 100, length: 10 * sec, offered: 40}, true, 10},
		"however fast a crowd left":      {sample{accepted: 100, length: 10 * sec, offered: 1e6}, false, 40},
		"at one a minute or more":        {sample{length: sec, wait: time.Hour, offered: 1}, false, 1.0 / 60},
	} {
		var p pace
		if p.cut(start, c.s, c.exact, 1, time.Hour, 0); !near(p.perSecond(start), c.want, 0.01) {
			t.Errorf("%s: %.3f a second, want %.3f", name, p.perSecond(start), c.want)
		}
	}
}

func TestOneCutLeavesAtLeastAQuarterOfAPace(t *testing.T) {
	p := cutBy(ran(1000, 10*sec, 0), time.Hour, 0)
	if p.cut(start, sample{length: sec, wait: time.Minute, offered: 100}, false, 1, time.Hour, 0); !near(p.perSecond(start), 25, 0.01) {
		t.Errorf("100 a second was cut to %.1f", p.perSecond(start))
	}
}

func TestAPaceRegrowsToTheRefusedRateAndIsThenForgotten(t *testing.T) {
	p := cutBy(sample{accepted: 100, length: 10 * sec, offered: 40}, time.Hour, 0)
	for horizons, want := range map[float64]float64{-1: 20, 0: 20, 0.5: 28.3, 1: 40, 1.5: 153.8, 2: 0} {
		if got := p.perSecond(start + time.Duration(horizons*float64(p.horizon))); !near(got, want, 0.01) {
			t.Errorf("after %v horizons: %.1f a second, want %v", horizons, got, want)
		}
	}
}

func TestALimitIsTriedAgainAsRarelyAsARefusalIsDear(t *testing.T) {
	for name, c := range map[string]struct{ wait, age, want time.Duration }{
		"after 300 requests if it is free":    {0, time.Hour, 3 * sec},
		"after 50 times its wait":             {sec, time.Hour, 50 * sec},
		"within two minutes":                  {Never / 2, time.Hour, 2 * time.Minute},
		"sooner if refusals have only begun":  {sec, 2 * sec, 8 * sec},
		"but not before it has a fair sample": {0, ms, 160 * ms},
	} {
		s := sample{accepted: 100 * (sec + c.wait).Seconds(), length: sec, wait: c.wait, offered: 100}
		if got := cutBy(s, c.age, 0).horizon.Round(ms); got != c.want {
			t.Errorf("%s: after %v, want %v", name, got, c.want)
		}
	}
}

func TestARateDoesNotSoarBeforeARefusalCouldComeBack(t *testing.T) {
	s := sample{accepted: 2000, length: sec, trip: 100 * ms, offered: 2000}
	if got := cutBy(s, time.Hour, 0).horizon; got != 800*ms {
		t.Errorf("it soars after %v", got)
	}
}

func TestAPaceIsHastenedToNoLessThanAFairSample(t *testing.T) {
	for within, want := range map[time.Duration]time.Duration{Never: time.Minute, 5 * sec: 5 * sec, 0: 1600 * ms} {
		p := pace{base: 10, horizon: time.Minute}
		if p.hasten(within); p.horizon != want {
			t.Errorf("within %v: %v, want %v", within, p.horizon, want)
		}
	}
}

func TestAPaceEndsOnReachingTheGivenRate(t *testing.T) {
	p := cutBy(sample{accepted: 100, length: 10 * sec, offered: 40}, time.Hour, 30)
	if under, over := p.perSecond(start+p.horizon/2), p.perSecond(start+p.horizon); under == 0 || over != 0 {
		t.Errorf("%.1f a second, then %.1f; want under 30, then none", under, over)
	}
}

func TestAPaceSpacesRequestsAndSavesNothingUp(t *testing.T) {
	p := pace{base: 10, from: start, horizon: time.Hour}
	for _, c := range []struct{ sent, next time.Duration }{{0, 100 * ms}, {98 * ms, 200 * ms}, {time.Minute, time.Minute + 100*ms}} {
		if p.sent(start + c.sent); p.next != start+c.next {
			t.Errorf("sent at %v, the next is at %v, want %v", c.sent, p.next-start, c.next)
		}
	}
}

func TestTrimsDoNotAddUpAndWearOff(t *testing.T) {
	var p pace
	for range 50 {
		p.trim(start, 100)
	}
	if soon, later := p.perSecond(start+time.Minute), p.perSecond(start+3*time.Minute); !near(soon, 99, 0.001) || later != 0 {
		t.Errorf("%.1f a second after a minute and %.1f after three", soon, later)
	}
}
