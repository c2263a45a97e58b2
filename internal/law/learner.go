package law

import "time"

const (
	// memory is how long what was learned outlives the last refusal.
	memory = 5 * time.Minute

	// A run is judged once it has so many requests, or so many refusals;
	// sooner while most of what is sent is being refused.
	fairSample, fairRefusals = 16, 4

	// Refusals are sparse if so many requests apart. Those at a concurrency that has
	// held are let be: a slot fewer would cost more than they do.
	sparse = 32

	// nextBackoff times a request's age is longer than it will back off for.
	nextBackoff = 4

	// longestLull is the most that is kept clear for a retry.
	longestLull = 10 * time.Second

	// worthLearning is the least share of the time that waits must take
	// for a limit to be sought. Seeking one costs about as much.
	worthLearning = 0.02

	// A throttle has come back on resuming if it comes within so many requests, or
	// within this time or its own wait. A given rate is doubted after so many in a row.
	comebackRequests, comebackTime, comebacksToDoubt = 32, 2 * time.Second, 2
)

// A learner finds a hidden limit. It acts once for each episode of refusals:
// the refusal of a request sent before its last decision is no new evidence.
type learner struct {
	min     int
	born    time.Duration
	last    time.Duration // the latest refusal
	run     run
	slipped sample                    // the runs that cuts to the ceiling have ended since it last held
	recent  [fairSample]time.Duration // when the latest requests left, by seq
	active  [2]bool                   // a limit is being followed, by source
	noise   [2]noise
	balance int // successes less refusals
	returns int // throttles in a row that came back on resuming

	blame   blame
	crowd   crowd
	ceiling ceiling
	pace    pace
	window  window
	ledger  ledger
	trial   trial
}

// Refusals have two sources, judged apart, since a host that has a limit of
// one kind may well have noise of the other.
const (
	told = iota // throttles and timeouts
	bare        // 503s
)

// A run is what was sent since the last decision.
type run struct {
	after   uint64        // the seq before its first
	start   time.Duration // the decision, or the end of its wait
	refused int
	latest  uint64 // the seq of the latest to be refused
	begun   bool
}

func newLearner(now time.Duration, min int) *learner { return &learner{min: min, born: now} }

func (l *learner) stale(now time.Duration) bool { return now > max(l.last, l.run.start)+memory }

func (l *learner) limiting(now time.Duration) bool {
	return l.ceiling.limit > 0 || l.window.length > 0 || l.pace.perSecond(now) > 0 || l.run.start > now
}

// readyAt returns when a request may leave. One that has failed again and again waits a gap for each
// failure: while a rate is being found it is often too high, and must not cost one request all its attempts.
func (l *learner) readyAt(now time.Duration, latest uint64, attempts int) time.Duration {
	at := max(l.pace.next, l.window.next)
	if seeking := l.pace.most == 0 && l.window.length == 0; !seeking || attempts <= 1 {
		return at
	}
	if rate := l.pace.perSecond(now); rate > 0 {
		at = max(at, l.recent[latest%fairSample]+min(gapAt(rate/float64(attempts)), longestLull))
	}
	return at
}

func (l *learner) sent(s Stamp) {
	l.recent[s.seq%fairSample] = s.At
	l.pace.sent(s.At)
	if l.window.left(s.At) {
		l.pace = pace{}
	}
}

func (l *learner) succeeded(now time.Duration, s Stamp, latest uint64, given Given) {
	if s.At < l.born {
		return // it left in the crowd that met the first refusal, so its level means nothing
	}
	l.balance++
	l.ledger.accepted++
	l.pace.succeeded(now, s.At)
	l.blame.succeeded(s.level)
	l.ceiling.succeeded(now, s, latest, given.Workers)
	for i := range l.noise {
		l.noise[i].succeeded(now)
	}
}

// refused takes in a refusal; latest is the seq of the last request sent.
func (l *learner) refused(now time.Duration, o Outcome, latest uint64, given Given) {
	l.last = now
	l.balance--
	if !l.limiting(now) || l.pace.trimmed && l.ceiling.limit == 0 {
		l.active = [2]bool{}
	}
	source := told
	if o.Kind == Busy {
		source = bare
	}
	if o.seq <= l.run.after && (o.Wait > 0 || l.active[source]) {
		l.window.follow()
		if o.Wait > 0 || latest == l.run.after { // otherwise the run is under way
			l.run.start = max(l.run.start, now+o.Wait)
		}
		if o.Kind != TimedOut {
			l.ceiling.follow()
		}
		return
	}
	if o.seq > l.run.after && (l.active[source] || !l.active[1-source]) { // not the other source's noise
		l.run.refused++
		if l.blame.refused(o.level); l.blame.certain() && l.noise[source].share() > 0 {
			l.noise[source] = noise{}
		}
	}
	if l.crowdedOut(o, source) || l.convinced(now, o, source, latest, given) {
		if l.decide(now, o, source, latest, given); o.First.seq != 0 && o.Wait == 0 { // keep room for its next attempt
			l.ceiling.quiet = max(l.ceiling.quiet, now+min(nextBackoff*(now-o.First.At), longest))
		}
	} else if o.Kind == Throttled && !l.active[told] && !l.active[bare] && given.PerSecond > 0 {
		l.pace.trim(now+o.Wait, given.PerSecond)
	}
}

// crowdedOut reports a retry that is refused at a level that hardly a success reaches,
// or, once a limit is being followed, that none passes.
// Under a cap just below the callers' number, the one that backs off leaves room for all
// the rest. Its refusals are then too few to count as evidence, and yet they lose its job.
func (l *learner) crowdedOut(o Outcome, source int) bool {
	return o.First.seq != 0 && o.Wait == 0 && o.Kind != TimedOut && o.level > l.min && l.noise[source].share() == 0 &&
		(l.blame.reached(o.level) < rareLevel || l.active[source] && l.blame.reached(o.level+1) == 0)
}

// convinced adds a refusal to the evidence, and reports whether that calls for a decision.
func (l *learner) convinced(now time.Duration, o Outcome, source int, latest uint64, given Given) bool {
	noise := &l.noise[source]
	sent, length := int(o.seq-l.run.after), o.At-l.run.start
	switch {
	case l.active[source] && noise.share() == 0:
		paired := l.run.latest != 0 && o.seq < l.run.latest+sparse
		l.run.latest = o.seq
		flood := l.balance < 0 && l.run.refused >= sent-l.run.refused+2
		// In less than a round trip, the refusals that are still on their way would pass for successes.
		heard := length >= now-o.At || o.Kind == TimedOut || l.pace.base == 0
		fair := heard && (sent >= fairSample || l.run.refused >= fairRefusals || flood)
		overshot := l.pace.blind > 0 && sent > l.run.refused
		return o.Wait > 0 || overshot || fair && (paired || l.ceiling.limit == 0) || l.ceiling.probedBy(o.Stamp)

	case o.Wait > 0 && noise.share() == 0:
		// Each of these is dear, so the second counts, unless the rate was given.
		convinced := l.run.begun && o.Wait.Seconds() > worthLearning*length.Seconds()
		if given.Trusted {
			l.returns++
			if !l.run.begun || sent > comebackRequests && length > max(comebackTime, o.Wait) {
				l.returns = 0
			}
			convinced = l.returns >= comebacksToDoubt
		}
		if !convinced {
			l.restart(now+o.Wait, latest)
		}
		return convinced
	}

	fresh := noise.score == 0
	if noise.refused(source == bare || given.Trusted && o.Kind == Throttled) {
		return true
	}
	// Measure from where the evidence starts, unless the other source is measuring.
	if o.Wait > 0 || fresh && !l.active[1-source] {
		l.restart(now+o.Wait, latest)
	}
	return false
}

func (l *learner) restart(at time.Duration, latest uint64) {
	l.run = run{after: latest, start: at, begun: true}
}
