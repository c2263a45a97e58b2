package law

import (
	"testing"
	"time"
)

func TestASlowerRunShowsWhatKindOfLimitItMet(t *testing.T) {
	window, bucket := ran(100, sec, 9*sec), sample{sent: 400, accepted: 100, length: 10 * sec, offered: 40}
	regrown := ran(100, 2*sec, 8*sec)
	regrown.offered = window.offered
	for name, c := range map[string]struct {
		faster, slower sample
		window, rate   bool
	}{
		"the same count and a shorter wait":   {window, ran(98, 4*sec, 6*sec), true, true},
		"though its pace regrew on the way":   {window, regrown, true, false},
		"though the faster had an echo":       {ran(2, 20*ms, sec).after(window), ran(100, 4*sec, 6*sec), true, false},
		"the same count and the same wait":    {window, ran(100, 4*sec, 9*sec), false, false},
		"a small count and a shorter wait":    {ran(10, sec, 9*sec), ran(10, 4*sec, 6*sec), true, true},
		"a small count and a rounded wait":    {ran(10, sec, 2*sec), ran(10, 2*sec, sec), false, true},
		"a count too small to tell":           {ran(3, sec, 9*sec), ran(3, 4*sec, 6*sec), false, true},
		"the same goodput":                    {bucket, ran(50, 5*sec, 0), false, true},
		"the same count with no wait":         {bucket, ran(100, 10*sec, 0), false, true},
		"less goodput":                        {bucket, ran(50, 10*sec, 0), false, false},
		"more goodput":                        {bucket, ran(200, 10*sec, 0), false, false},
		"nothing if it was hardly slower":     {window, ran(100, 1020*ms, 9*sec), false, false},
		"nothing if it is only the same echo": {window, ran(2, 100*ms, sec).after(window), false, false},
		"nothing if none was accepted":        {ran(1, sec, 0), ran(0, sec, 0), false, false},
	} {
		if window, rate := c.slower.sameWindow(c.faster), c.slower.sameRate(c.faster); window != c.window || rate != c.rate {
			t.Errorf("%s: the same window is %t, and the same rate %t", name, window, rate)
		}
	}
}

func TestThinRunsAreJoinedAndBlindUntilTwoHaveGotThrough(t *testing.T) {
	var s sample
	for i, c := range []struct {
		accepted, goodput float64
		blind             bool
	}{{1, 1.0 / 2, false}, {0, 1.0 / 4, true}, {0, 1.0 / 6, true}, {1, 2.0 / 8, false}, {0, 2.0 / 10, false}, {4, 2, false}} {
		if s = ran(c.accepted, sec, sec).after(s); !near(s.low(), c.goodput, 0.001) || s.blind() != c.blind {
			t.Errorf("after run %d: %.2f a second, and blind is %t", i+1, s.low(), s.blind())
		}
	}
}

func TestAFewRequestsCannotShowALoss(t *testing.T) {
	if ran(8, sec, 0).below(ran(10, sec, 0)) || !ran(80, sec, 0).below(ran(100, sec, 0)) {
		t.Error("want 80 surely below 100, but not 8 below 10")
	}
}

func TestGoodputIsBracketedByTheRoundingOfCountAndWait(t *testing.T) {
	if s := ran(9, sec, 2*sec); s.low() != 3 || s.high() != 5 {
		t.Errorf("from %v to %v a second, want 3 to 5", s.low(), s.high())
	}
}

func TestAShortRunThatEndsInAShortWaitIsTheTailOfTheOneBefore(t *testing.T) {
	before := ran(100, sec, sec)
	for s, want := range map[sample]bool{
		ran(5, 50*ms, sec): true, ran(50, sec, sec): false, ran(5, 50*ms, 0): false, ran(5, 50*ms, time.Minute): false,
	} {
		if s.echoes(before) != want {
			t.Errorf("%+v: echoes is %t", s, !want)
		}
	}
	tail := ran(5, 500*ms, sec)
	if both := tail.after(before); both.low() != 30 || both.sent != 107 || both.offered != before.offered {
		t.Errorf("together they are %+v, want 105 of 107 in 3.5s at the faster pace", both)
	}
}

func TestAnEpisodeHasOnlyOneEcho(t *testing.T) {
	long, tail := sample{sent: 31, accepted: 30, length: 12 * sec, wait: sec}, sample{sent: 3, accepted: 2, length: sec, wait: sec}
	first := tail.echoes(long)
	long.echoed = true
	if second := tail.echoes(long); !first || second {
		t.Errorf("taken for an echo: %v, and then %v", first, second)
	}
}
