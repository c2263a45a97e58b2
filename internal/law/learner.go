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
	recent  [fairSample]time.Duration // when the latest requests left, by seq
	active  [2]bool                   // a limit is being followed, by source
	noise   [2]noise
	balance int // successes less refusals
	returns int // throttles in a row that came back on resuming

	blame   blame
	ceiling ceiling
	pace    pace
	window  window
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
		l.run.start = max(l.run.start, now+o.Wait)
		if o.Kind != TimedOut {
			l.ceiling.follow(l.min)
		}
		return
	}
	if o.seq > l.run.after {
		l.run.refused++
		if l.blame.refused(o.level); l.blame.certain() && l.noise[source].share() > 0 {
			l.noise[source] = noise{}
		}
	}
	if l.convinced(now, o, source, latest, given) {
		l.decide(now, o, source, latest, given)
	} else if o.Kind == Throttled && !l.active[told] && !l.active[bare] && given.PerSecond > 0 {
		l.pace.trim(now+o.Wait, given.PerSecond)
	}
}

// convinced reports whether the refusals so far call for a decision.
func (l *learner) convinced(now time.Duration, o Outcome, source int, latest uint64, given Given) bool {
	noise := &l.noise[source]
	sent, length := int(o.seq-l.run.after), o.At-l.run.start
	switch {
	case l.active[source] && noise.share() == 0:
		paired := l.run.latest != 0 && o.seq < l.run.latest+sparse
		l.run.latest = o.seq
		flood := l.balance < 0 && l.run.refused >= sent-l.run.refused+2
		fair := sent >= fairSample || l.run.refused >= fairRefusals || flood
		return o.Wait > 0 || fair && (paired || l.ceiling.limit == 0) || l.ceiling.probedBy(o.Stamp)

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

// decide gives the run that o ends to the law that it points to.
func (l *learner) decide(now time.Duration, o Outcome, source int, latest uint64, given Given) {
	defer l.restart(now+o.Wait, latest)
	if !l.active[told] && !l.active[bare] {
		l.trial = trial{}
	}
	l.active[source] = true
	resume, age := now+o.Wait, now+o.Wait-l.born
	if o.seq <= l.run.after { // it left in the first crowd, at an arbitrary place in it, and shows no rate
		o.level = max(o.level, o.InFlight+1)
		l.ceiling.cut(now, o, l.min, latest, resume)
		return
	}

	s := l.sample(o, latest, l.noise[source].share())
	if s.echoes(l.trial.last) {
		s = l.trial.last.then(s)
	}
	match := s.match(l.trial.last)
	if match == sameWindow && !l.window.failed {
		l.ceiling, l.trial, l.window = ceiling{}, trial{}, newWindow(s, l.trial.last)
	}
	if l.window.length > 0 {
		s = l.window.refused(now, o, s, int(latest-l.run.after)-l.run.refused)
	}

	// After a pause the level climbs until it is refused, whatever the limit. So where
	// refusals are dear, the concurrency is not blamed again unless its last cut worked.
	tried := o.Wait > 0 && l.ceiling.limit > 0 && s.sent < float64(provingRounds*o.level)
	switch {
	case l.window.length > 0:
		l.pace = pace{base: l.window.perSecond, from: resume, horizon: l.window.length}
	case o.level > l.min && !tried && l.blame.concurrency(o.level, l.ceiling.probedBy(o.Stamp)):
		l.ceiling.cut(now, o, l.min, latest, resume+patience(o.Wait, age))
	case l.trial.useless(s):
		l.noise[source].learn(now, l.trial.count)
		l.active, l.ceiling, l.pace = [2]bool{}, ceiling{}, pace{}
	default:
		// A run that was refused again and again left nothing unused.
		exact := match != differs || l.run.refused >= fairRefusals && s.accepted > 0
		l.pace.cut(resume, s, exact, l.trial.aim(), age, given.PerSecond)
		l.ceiling = ceiling{}
		l.blame.rateCut()
	}
}

// sample measures the run that o ends, from send time to send time: with the
// refusal's own round trip in it, a short run would read low.
func (l *learner) sample(o Outcome, latest uint64, noise float64) sample {
	s := sample{sent: float64(max(o.seq, l.run.after) - l.run.after), wait: o.Wait}
	s.accepted = min(s.sent, max(0, s.sent-float64(l.run.refused))/(1-noise))
	s.length = max(o.At-l.run.start, time.Millisecond)
	s.offered = s.sent / s.length.Seconds()
	if n := min(max(latest-l.run.after, 1), fairSample) - 1; n > 0 {
		span := l.recent[latest%fairSample] - l.recent[(latest-n)%fairSample]
		s.offered = max(s.offered, float64(n)/max(span, time.Microsecond).Seconds())
	}
	if paced := l.pace.perSecond(o.At); paced > 0 {
		s.offered = min(s.offered, paced)
		s.lasted = s.length >= l.pace.horizon/2
	}
	return s
}
