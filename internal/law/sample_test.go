package law

import (
	"testing"
	"time"
)

func TestASlowerRunShowsWhatKindOfLimitItMet(t *testing.T) {
	window, bucket := ran(100, sec, 9*sec), sample{sent: 400, accepted: 100, length: 10 * sec, offered: 40}
	for name, c := range map[string]struct {
		faster, slower sample
		want           match
	}{
		"the same count and a shorter wait": {window, ran(98, 4*sec, 6*sec), sameWindow},
		"the same count and the same wait":  {window, ran(100, 4*sec, 9*sec), differs},
		"a count too small to tell":         {ran(10, sec, 9*sec), ran(10, 4*sec, 6*sec), sameRate},
		"the same goodput":                  {bucket, ran(50, 5*sec, 0), sameRate},
		"the same count with no wait":       {bucket, ran(100, 10*sec, 0), sameRate},
		"less goodput":                      {bucket, ran(50, 10*sec, 0), differs},
		"more goodput":                      {bucket, ran(200, 10*sec, 0), differs},
		"nothing if it was hardly slower":   {window, ran(100, 1020*ms, 9*sec), differs},
		"nothing if none was accepted":      {ran(1, sec, 0), ran(0, sec, 0), differs},
	} {
		if got := c.slower.match(c.faster); got != c.want {
			t.Errorf("%s: match %d, want %d", name, got, c.want)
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
	if both := before.then(tail); both.low() != 30 || both.sent != 107 || both.offered != before.offered {
		t.Errorf("together they are %+v, want 105 of 107 in 3.5s at the faster pace", both)
	}
	if before.lasted = true; tail.echoes(before) {
		t.Error("it echoes a run whose cut had lasted")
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
