package law

const (
	// strikesOut is how many losses in a row show that cutting is useless.
	// A limit that drops explains one or two.
	strikesOut = 3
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
	last          sample // the run before
	mark          sample // the run that later ones must fall below
	strikes       int
	sent, refused float64 // since the mark was first set
}

// useless takes in a run, and reports whether the cuts have shown themselves useless.
func (t *trial) useless(s sample) bool {
	last := t.last
	t.last = s
	switch {
	case s.accepted == 0:
		return false
	case s.lasted || s.offered >= last.offered || t.mark.below(s):
		t.mark, t.strikes, t.sent, t.refused = s, 0, 0, 0
		return false
	}
	t.sent += s.sent
	t.refused += max(1, s.sent-s.accepted)
	if s.below(t.mark) {
		t.mark = s
		t.strikes++
	}
	return t.strikes >= strikesOut
}

func (t *trial) aim() float64 { return aims[t.strikes] }

// share is the share of requests that began an episode during the trial.
func (t *trial) share() float64 { return t.refused / t.sent }
