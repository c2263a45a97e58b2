package law

import (
	"math"
	"time"
)

const (
	// usualNoise is the share of refusals put down to chance on any host.
	usualNoise = 0.02
	// maxNoise keeps some room above the noise in which a limit can still show.
	maxNoise = 0.8
	// overloadOdds is how much likelier than noise a refusal is under a real limit.
	overloadOdds = 5
	// noiseRefusals is about how many refusals a known share is averaged over.
	noiseRefusals = 200
	// retrialAfter so many answers, and no sooner than memory, noise is put on trial
	// again, in case it hides a limit. A trial costs about a hundredth of that.
	retrialAfter = 10_000

	// The evidence needed, as a log likelihood ratio: three throttles close
	// together, or what chance gives once in 100,000 (eight bare 503s).
	someEvidence, strongEvidence = 4.5, 11.5
)

// A count is so many refusals in so many answers.
type count struct{ refused, answers float64 }

// noise tells refusals that come with load from those that come at any load. It is
// Page's cumulative sum test, between the known share and one with higher odds.
type noise struct {
	score float64

	known   count // shown by a trial to ignore load, and all that has been like it since
	pending count // since score left 0. Counted at once, an overload would pass for noise
	calm    float64
	answers int
	until   time.Duration
}

// share is the share of requests that are refused whatever the load, or 0.
func (n *noise) share() float64 {
	if n.known.answers == 0 {
		return 0
	}
	// A trial is short, and to underrate noise is to go on cutting for it.
	return min(maxNoise, (n.known.refused+math.Sqrt(n.known.refused))/n.known.answers)
}

// learn records a trial that showed refusals to ignore load.
func (n *noise) learn(now time.Duration, trial count) { *n = noise{known: trial, until: now + memory} }

// shares returns the chance of a refusal without and with a real limit.
func (n *noise) shares() (quiet, loaded float64) {
	if quiet = n.share(); quiet == 0 {
		quiet = usualNoise
	}
	odds := overloadOdds * quiet / (1 - quiet)
	return quiet, odds / (1 + odds)
}

func (n *noise) succeeded(now time.Duration) {
	if n.score > 0 {
		quiet, loaded := n.shares()
		n.score = max(0, n.score+math.Log((1-loaded)/(1-quiet)))
	}
	share := n.share()
	if share == 0 {
		return
	}
	n.pending.answers++
	if n.score == 0 {
		fade := min(1, noiseRefusals/n.known.refused)
		n.known = count{fade*n.known.refused + n.pending.refused, fade*n.known.answers + n.pending.answers}
		n.pending = count{}
	}
	n.answers++
	n.calm -= math.Log(1 - share)
	if n.calm > strongEvidence || n.answers > retrialAfter && now > n.until {
		*n = noise{}
	}
}

// refused reports whether the refusals now outrun the noise. A doubtful one might
// be a plain failure, or goes against a given rate, and so needs more company.
func (n *noise) refused(doubtful bool) bool {
	quiet, loaded := n.shares()
	n.score, n.calm = n.score+math.Log(loaded/quiet), 0
	n.pending.refused++
	n.pending.answers++
	needed := someEvidence
	if doubtful || n.share() > 0 {
		needed = strongEvidence
	}
	if n.score < needed {
		return false
	}
	n.score, n.pending = 0, count{}
	return true
}
