package law

import "testing"

// verdict returns after how many runs of the given goodputs cutting is found useless, or 0.
func verdict(tr *trial, refusals float64, goodputs ...float64) int {
	for i, goodput := range goodputs {
		s := ran(10*goodput, 10*sec, 0)
		if s.sent = s.accepted + refusals; tr.useless(s) {
			return i + 1
		}
	}
	return 0
}

func TestCuttingIsUselessWhenGoodputKeepsFallingWithIt(t *testing.T) {
	for name, c := range map[string]struct {
		refusals float64 // in each run
		goodputs []float64
		want     int
	}{
		"noise":                          {1, []float64{100, 90, 80, 70}, 4},
		"noise in steps too small alone": {1, []float64{100, 97, 94, 91, 88, 85, 82}, 7},
		"a limit":                        {1, []float64{100, 101, 99, 100, 98, 100, 99}, 0},
		"a lockout":                      {1, []float64{20, 40, 60, 80}, 0},
		"a gain wipes out strikes":       {1, []float64{100, 90, 80, 95, 85, 75}, 0},
		"a limit that drops twice":       {1, []float64{100, 80, 60, 60, 60, 60, 60, 40, 30}, 0},
		"runs with nothing accepted":     {1, []float64{100, 90, 80, 0, 0, 0}, 0},
		"dense noise with lucky runs":    {50, []float64{100, 80, 90, 70, 80, 55, 65, 45, 40}, 8},
		"the same with lone refusals":    {1, []float64{100, 80, 90, 70, 80, 55, 65, 45, 40}, 0},
		"dense refusals that cost none":  {50, []float64{100, 99, 100, 99, 100, 99, 100, 99, 100}, 0},
	} {
		if got := verdict(new(trial), c.refusals, c.goodputs...); got != c.want {
			t.Errorf("%s: useless after %d runs, want %d", name, got, c.want)
		}
	}
}

func TestARunThatWasRefusedOnlyOnceItSoaredWipesOutStrikes(t *testing.T) {
	var tr trial
	verdict(&tr, 1, 100, 90, 80)
	s := ran(700, 10*sec, 0)
	if s.soared = true; tr.useless(s) || tr.strikes != 0 {
		t.Errorf("there are %d strikes", tr.strikes)
	}
}

func TestEachStrikeCutsDeeper(t *testing.T) {
	var tr trial
	last := 1.0
	for _, goodput := range []float64{100, 90, 80} {
		if verdict(&tr, 1, goodput); tr.aim() >= last {
			t.Errorf("at %v a second the aim is %v, after %v", goodput, tr.aim(), last)
		}
		last = tr.aim()
	}
}

func TestATrialCountsTheNoiseWithoutTheFloodThatBeganIt(t *testing.T) {
	var tr trial
	verdict(&tr, 5000, 100)
	verdict(&tr, 100, 90, 80, 70)
	if want := (count{refused: 300, answers: 2700}); tr.count != want {
		t.Errorf("counted %+v, want %+v", tr.count, want)
	}
}
