package law

import "time"

const (
	// stake is the share of the time since the first refusal that may be lost by
	// keeping to a rate, should its limit have gone.
	stake = 0.07
	// leastLoss keeps the arithmetic finite where a rate is hardly slower than none.
	leastLoss = 0.01
)

// A ledger weighs pacing against going without it. Where a refusal earns a wait it
// pays to leave the limit untried for long, but that is a bet that the limit stays.
// The bet is kept small until pacing has saved time, or half of the episodes.
type ledger struct {
	unpaced sample        // the run that led to the first cut
	from    time.Duration // that cut

	accepted, episodes float64 // since then
}

// open starts the ledger at a cut, unless an earlier one has shown what goes unpaced.
func (g *ledger) open(resume time.Duration, s sample) {
	if g.unpaced.accepted == 0 {
		*g = ledger{unpaced: s, from: resume}
	}
}

// affords returns for how long a rate may go untried, when refusals have been coming for age.
func (g *ledger) affords(resume, age time.Duration, perSecond float64) time.Duration {
	if g.unpaced.accepted == 0 {
		return Never
	}
	const first = 2 // the episodes that either way would have met
	if first+g.accepted/g.unpaced.accepted >= 2*(first+g.episodes) {
		return Never
	}
	saved := max(0, g.accepted/g.unpaced.low()-(resume-g.from).Seconds())
	loss := max(leastLoss, 1-perSecond/g.unpaced.offered)
	seconds := min((stake*age.Seconds()+saved)/loss, longest.Seconds())
	// A run that is no slower than the unpaced one would show nothing.
	return max(time.Duration(seconds*float64(time.Second)), g.unpaced.length)
}
