package law

import "time"

// decide gives the run that o ends to the law that it points to.
func (l *learner) decide(now time.Duration, o Outcome, source int, latest uint64, given Given) {
	defer l.restart(now+o.Wait, latest)
	if !l.active[told] && !l.active[bare] {
		l.trial, l.ledger = trial{}, ledger{}
	}
	l.active[source] = true
	l.ledger.episodes++
	resume, age := now+o.Wait, now+o.Wait-l.born
	if o.seq <= l.run.after { // it left in the first crowd, at an arbitrary place in it, and shows no rate
		o.level = max(o.level, o.InFlight+1)
		l.ceiling.cut(now, o, l.min, latest, resume)
		l.ceiling.slips = 0
		return
	}

	s := l.sample(now, o, latest, l.noise[source].share())
	if o.Wait == 0 && l.ceiling.slips > 0 {
		s = l.slipped.then(s)
	}
	last := l.trial.last // none, once there is a window
	s = s.after(last)
	if s.sameWindow(last) && !l.window.failed {
		l.ceiling, l.trial, l.window = ceiling{}, trial{}, newWindow(s, last)
	}
	if l.window.length > 0 {
		s = l.window.refused(s, int(latest-l.run.after)-l.run.refused)
	}

	switch {
	case l.window.length > 0:
		l.pace = pace{base: l.window.perSecond, from: resume, horizon: l.window.length}
	case l.metACap(o, s, source):
		l.ceiling.cut(now, o, l.min, latest, resume+patience(o.Wait, age))
		l.slipped = s
	case l.trial.useless(s):
		l.noise[source].learn(now, l.trial.count)
		l.active, l.ceiling, l.pace = [2]bool{}, ceiling{}, pace{}
		l.blame.lifted()
	default:
		// A run that was refused again and again left nothing unused.
		exact := s.sameRate(last) || s.sameWindow(last) || l.run.refused >= fairRefusals && s.accepted > 0
		l.pace.cut(resume, s, exact, l.trial.aim(), age, given.PerSecond)
		if l.ledger.open(resume, s); o.Wait > 0 {
			l.pace.hasten(l.ledger.affords(resume, age, l.pace.base))
		}
		if l.ceiling.seesaws(o.Stamp) {
			l.blame.acquit()
		}
		l.ceiling = ceiling{}
		l.blame.rateCut()
	}
}

// metACap reports whether to blame the concurrency. It is not blamed again if cutting it has not worked.
func (l *learner) metACap(o Outcome, s sample, source int) bool {
	// After a pause, or as a rate soars, the level climbs until it is refused, whatever the limit.
	passed := l.pace.base > 0 && o.level <= l.blame.highest
	cleared := l.ceiling.slipping() || passed && l.ceiling.limit == 0 && l.pace.soaring(o.At)
	if o.Wait > 0 {
		cleared = passed || l.ceiling.limit > 0 && s.sent < float64(provingRounds*o.level)
	}
	if cleared || o.level <= l.min || l.ceiling.seesaws(o.Stamp) {
		return false
	}
	return l.crowdedOut(o, source) || l.blame.concurrency(o.level, l.ceiling.probedBy(o.Stamp))
}

// sample measures the run that o ends, from send time to send time: with the
// refusal's own round trip in it, a short run would read low.
func (l *learner) sample(now time.Duration, o Outcome, latest uint64, noise float64) sample {
	s := sample{sent: float64(max(o.seq, l.run.after) - l.run.after), wait: o.Wait, trip: now - o.At}
	s.accepted = min(s.sent, max(0, s.sent-float64(l.run.refused))/(1-noise))
	s.length = max(o.At-l.run.start, time.Millisecond)
	s.offered = s.sent / s.length.Seconds()
	if n := min(max(latest-l.run.after, 1), fairSample) - 1; n > 0 {
		span := l.recent[latest%fairSample] - l.recent[(latest-n)%fairSample]
		s.offered = max(s.offered, float64(n)/max(span, time.Microsecond).Seconds())
	}
	if paced := l.pace.perSecond(o.At); paced > 0 {
		s.offered = min(s.offered, paced)
	}
	if s.began = s.offered; l.pace.base > 0 {
		s.began = min(s.began, l.pace.base)
		s.soared = l.run.refused == 1 && l.pace.soaring(o.At)
	}
	return s
}
