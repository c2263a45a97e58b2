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
	// noiseDrift is how fast a known share follows the answers. A quick one
	// would swallow a real limit.
	noiseDrift = 1.0 / 1000

	// The evidence needed, as a log likelihood ratio: three throttles close
	// together, or what chance gives once in 100,000 (eight bare 503s).
	someEvidence, strongEvidence = 4.5, 11.5
)

// noise tells refusals that come with load from those that come at any load. It is
// Page's cumulative sum test, between the known share and one with higher odds.
type noise struct {
	share float64 // shown by a trial to ignore load; 0 if there was none
	until time.Duration
	clean float64 // successes in a row
	score float64
}

func (n *noise) known() bool { return n.share > 0 }

// learn records that share of requests are refused whatever the load.
func (n *noise) learn(now time.Duration, share float64) {
	*n = noise{share: min(share, maxNoise), until: now + memory}
}

// expire has the noise put on trial again now and then, in case it hides a limit.
func (n *noise) expire(now time.Duration) {
	if n.known() && now > n.until {
		*n = noise{}
	}
}

// shares returns the chance of a refusal without and with a real limit.
func (n *noise) shares() (quiet, loaded float64) {
	quiet = usualNoise
	if n.known() {
		quiet = n.share
	}
	odds := overloadOdds * quiet / (1 - quiet)
	return quiet, odds / (1 + odds)
}

func (n *noise) succeeded() {
	if n.score > 0 {
		quiet, loaded := n.shares()
		n.score = max(0, n.score+math.Log((1-loaded)/(1-quiet)))
	}
	if n.known() {
		n.clean++
		n.share -= n.drift() * n.share
		if -n.clean*math.Log(1-n.share) > strongEvidence { // too long a calm for chance
			*n = noise{}
		}
	}
}

// drift averages over some twenty refusals at least, however rare they are.
func (n *noise) drift() float64 { return min(noiseDrift, n.share/20) }

// refused reports whether the refusals now outrun the noise. A doubtful one might
// be a plain failure, and so needs more company.
func (n *noise) refused(doubtful bool) bool {
	quiet, loaded := n.shares()
	n.score, n.clean = n.score+math.Log(loaded/quiet), 0
	n.share = min(maxNoise, n.share+n.drift()*(1-n.share))
	needed := someEvidence
	if doubtful || n.known() {
		needed = strongEvidence
	}
	if n.score < needed {
		return false
	}
	n.score = 0
	return true
}
