package law

const (
	// strikesOut is how many losses in a row show that cutting is useless.
	// A limit that drops explains one or two.
	strikesOut = 3
	// levelRuns that neither gain nor lose show that the limit has been found.
	levelRuns = 4
	// denseRuns are more than it takes to get under any real limit. They end a trial whose
	// strikes keep being wiped out by chance, once it has cost half of the goodput.
	denseRuns = 8
)

// aims is how far under its estimate each cut goes, by strikes.
// Cutting deeper brings the verdict sooner.
var aims = [strikesOut]float64{0.985, 0.93, 0.8}

// A trial asks whether slowing down helps, from what the next refused run got through.
//
//	more     refusals were costing time, as a lockout does: go on
//	as much  that is the limit
//	less     they come whatever the pace, as noise does: a strike
type trial struct {
	last    sample // the run before
	mark    sample // the run that later ones must fall below
	strikes int
	level   int // runs since the mark that were like it

	dense int     // runs that were refused again and again, less those that were not
	best  float64 // the goodput when they began

	runs  int
	count count // of episodes, in the requests sent
}

// useless takes in a run, and reports whether the cuts have shown themselves useless.
func (t *trial) useless(s sample) bool {
	t.last = s
	switch {
	case s.accepted == 0:
		return false
	case t.runs == 0 || t.mark.below(s) || s.soared: // noise would not have waited for that
		t.mark, t.strikes, t.level = s, 0, 0
	case s.below(t.mark):
		t.mark, t.level = s, 0
		t.strikes++
	default:
		if t.level++; t.level >= levelRuns {
			t.strikes = 0
		}
	}
	if t.strikes == 0 && t.dense == 0 {
		t.count = count{}
	}
	if t.runs++; t.runs > 1 { // the first may have been a flood
		t.count.answers += s.sent
		t.count.refused += max(1, s.sent-s.accepted)
	}
	if refused := s.sent - s.accepted; refused > 1 && refused*sparse > s.sent {
		t.dense++
	} else {
		t.dense = max(0, t.dense-1)
	}
	if t.dense <= 1 {
		t.best = s.low()
	}
	return t.strikes >= strikesOut || t.dense >= denseRuns && s.low() < t.best/2
}

func (t *trial) aim() float64 { return aims[t.strikes] }
