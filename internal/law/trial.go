package law

const (
	// fallen is the share of its goodput under which a run has lost by the last cut.
	fallen = 0.97
	// strikesOut is how many losses in a row show that cutting is useless.
	// A limit that drops explains one or two.
	strikesOut = 4
)

// margins is how far each cut aims under its estimate, by strikes.
// Cutting deeper brings the verdict sooner.
var margins = [strikesOut]float64{0.02, 0.02, 0.1, 0.25}

// A trial asks whether slowing down helps. Under a real limit, a slower pace that is
// still refused gets as much through as before. Under noise, or a lockout
// that comes by the clock, each cut gets less through, and the refusals go on.
type trial struct {
	mark          sample // the run that later ones must fall below
	offered       float64
	strikes       int
	sent, refused float64 // since the first strike
}

// useless takes in a run, and reports whether the cuts have shown themselves useless.
func (t *trial) useless(s sample) bool {
	if s.accepted == 0 {
		return false
	}
	slower := s.offered < t.offered
	t.offered = s.offered
	if !slower || s.goodput(-1) > t.mark.goodput(+1) {
		*t = trial{mark: s, offered: s.offered}
		return false
	}
	t.sent += s.sent
	t.refused += max(1, s.sent-s.accepted)
	if s.goodput(+1) < fallen*t.mark.goodput(-1) {
		t.mark = s
		t.strikes++
	}
	return t.strikes >= strikesOut
}

func (t *trial) margin() float64 { return margins[t.strikes] }

// share is the share of requests refused during the trial.
func (t *trial) share() float64 { return t.refused / t.sent }
