package law

import (
	"math"
	"time"
)

const (
	// maxBracket bounds the range that is bisected, so one cut is to a quarter at most.
	maxBracket = 16
	// While nothing gets through, the waits that the host names are believed to within this factor.
	blindWaits = 2
	// Each success then multiplies the rate: by less where no wait would stop an overshoot.
	toldRegrowth, bareRegrowth = 4, 2
	// slowest is the lowest rate learned, a second.
	slowest = 1.0 / 60

	// The limit is tried again after so many requests, or so many times the wait
	// that a refusal earns, so as rarely as a refusal is dear; but within longest.
	probeRequests, probeWaits, longest = 300, 50, 2 * time.Minute
	// Nor is it tried within so many round trips of a refusal, or the rate would soar before one came back.
	probeTrips = 8
	// thinEvidence times as long as refusals have been coming is the most that they are believed for.
	thinEvidence = 4

	// soar times the cube of the horizons overrun is the further regrowth, as a logarithm.
	soar = 8
	// gone is the regrowth, as a logarithm, at which the rate is forgotten.
	gone = 7
	// trimmed is what a stray throttle leaves of a given rate: enough of a gap
	// that network jitter no longer tips a sliding window over.
	trimmed = 0.99
)

// A pace is a limit on rate. A cut puts it between what the host accepted and
// what it refused. It then regrows to the refused rate over a horizon, so a deep and
// unsure cut heals fast and a fine one slowly; past that it soars, in case the limit has gone.
type pace struct {
	base    float64 // a second; 0: none
	depth   float64 // of the cut, as a logarithm
	most    float64 // the given rate, or 0
	trimmed bool    // it only trims the given rate
	blind   float64 // what a success multiplies it by, if nothing was accepted in the run that set it
	from    time.Duration
	horizon time.Duration
	next    time.Duration // when the next request may leave
}

// patience is how long to leave a limit untried, when refusals have been
// coming for age and each earns wait.
func patience(wait, age time.Duration) time.Duration {
	return min(probeWaits*min(wait, longest), thinEvidence*age, longest)
}

func (p *pace) perSecond(now time.Duration) float64 {
	if p.base == 0 {
		return 0
	}
	x := max(0, (now-p.from).Seconds()/p.horizon.Seconds())
	over := max(0, x-1)
	growth := p.depth*x + soar*over*over*over
	rate := p.base * math.Exp(growth)
	if growth > gone || p.most > 0 && rate >= p.most {
		return 0
	}
	return rate
}

func (p *pace) soaring(now time.Duration) bool { return now > p.from+p.horizon }

func (p *pace) sent(now time.Duration) {
	if rate := p.perSecond(now); rate > 0 {
		p.next = max(p.next, now) + gapAt(rate)
	}
}

// cut takes the rate to the share aim of the middle of what s brackets.
// If exact, its goodput is known to be the limit itself.
func (p *pace) cut(resume time.Duration, s sample, exact bool, aim float64, age time.Duration, given float64) {
	low, high := s.low(), s.offered
	if exact {
		high = min(high, s.high())
	} else if p.perSecond(resume) == 0 || p.trimmed {
		high = min(high, maxBracket*max(s.accepted, 0.5)/(s.length+s.wait).Seconds()) // an unpaced crowd leaves at any speed
	}
	low = min(max(low, high/maxBracket), high)
	base := max(slowest, aim*math.Sqrt(low*high))
	var blind float64
	if s.blind() && s.wait > 0 {
		base, blind = max(base, 1/(blindWaits*s.wait.Seconds())), toldRegrowth
	} else if s.blind() {
		blind = bareRegrowth
	}

	gap := gapAt(base)
	horizon := max(min(max(probeRequests*gap, probeTrips*min(s.trip, longest)), thinEvidence*age), patience(s.wait, age), fairSample*gap)
	*p = pace{
		base: base, depth: max(0, math.Log(high/base)), most: given, blind: blind,
		from: resume, horizon: min(max(horizon, time.Millisecond), longest), next: p.next,
	}
}

// hasten shortens the horizon to the given time, but leaves it enough requests to judge by.
func (p *pace) hasten(within time.Duration) {
	p.horizon = min(p.horizon, max(within, fairSample*gapAt(p.base), time.Millisecond))
}

// succeeded raises a blind rate: the host may have been shut, and not slow.
func (p *pace) succeeded(now, sent time.Duration) {
	if rate := p.perSecond(now); p.blind > 0 && rate > 0 && sent >= p.from {
		p.base *= p.blind
		p.next = min(p.next, sent+gapAt(p.blind*rate))
		if p.base > unbounded {
			*p = pace{}
		}
	}
}

// trim takes a little off a given rate, and no more however often it is called.
func (p *pace) trim(resume time.Duration, given float64) {
	*p = pace{base: trimmed * given, most: given, trimmed: true, from: resume, horizon: longest, next: p.next}
}

func gapAt(perSecond float64) time.Duration { return time.Duration(float64(time.Second) / perSecond) }
