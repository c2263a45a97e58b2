package gate

import "time"

// probeEvery is how often a hold that is refusing callers is put to the test,
// so that a wrong header heals.
const probeEvery = 3 * time.Minute

// A hold is a pause that a server asked for.
type hold struct{ until, probeAt time.Duration }

// Held returns the wait that servers have imposed on t, as far as it is sure.
func (s *Scheduler) Held(now time.Duration, t *Ticket) (w Wait) {
	w.extend(s.Shared.hold.until, Pause, true, "")
	w.extend(t.Host.hold.until, Pause, false, "")
	if at, sure := t.lane.quotas.ReadyAt(now, t.Tokens); sure {
		w.extend(at, Quota, false, t.lane.scope)
	}
	return w
}

// Pause holds h, or every host if h is nil, until the given time. It never
// shortens a pause. It returns by how much the pause has grown.
func (s *Scheduler) Pause(now time.Duration, h *Host, until time.Duration) (added time.Duration) {
	c := s.scope(h)
	if added = until - max(now, c.hold.until); added <= 0 {
		return 0
	}
	c.hold = hold{until, now + probeEvery}
	c.ramp.Start(until)
	if until-now <= s.MaxHold { // a longer one may be lifted, and ends by the ramp alone
		if c.rate != nil {
			c.rate.Skip(now, added)
		}
		for _, m := range c.budgets {
			m.Skip(now, added)
		}
	}
	s.eachBusy(h, func(h *Host) {
		s.screenAll(now, h)
		s.file(now, h)
	})
	return added
}

// Freeze holds h, or every host if h is nil, while an answer that may start a
// pause is being read. A delta of -1 undoes one of +1.
func (s *Scheduler) Freeze(now time.Duration, h *Host, delta int) {
	s.scope(h).frozen += delta
	if h != nil {
		s.file(now, h)
	}
}

// probe grants t, which would otherwise be refused, if it is time to test its hold.
func (s *Scheduler) probe(now time.Duration, t *Ticket) bool {
	w := s.Held(now, t)
	if s.overdue(now, t, w) == nil {
		return false
	}
	// A probe goes through every hold and may lift them all, so each must be due for one.
	for _, c := range [...]*Scope{&s.Shared, &t.Host.Scope} {
		if now < min(c.hold.until, c.hold.probeAt) {
			return false
		}
	}
	due := &t.lane.probeAt
	if w.Cause == Pause && w.Shared {
		due = &s.Shared.hold.probeAt
	} else if w.Cause == Pause {
		due = &t.Host.hold.probeAt
	}
	t.Probe = now >= *due && s.Priced(t) && s.exceeded(t) == nil
	if t.Probe = t.Probe && s.clear(now, t); t.Probe {
		*due = now + probeEvery
		s.grant(now, t)
	}
	return t.Probe
}

// lift ends the holds that a probe has shown to be wrong, but none that came after it left.
func (s *Scheduler) lift(now time.Duration, t *Ticket) {
	for _, c := range [...]*Scope{&s.Shared, &t.Host.Scope} {
		if c.hold.until > now && c.hold.probeAt <= t.Stamp.At+probeEvery {
			c.hold = hold{}
			c.ramp.Start(now)
		}
	}
	t.lane.quotas.Forget()
	if t.Host.Law != nil {
		t.Host.Law.Forget()
	}
}

// Paused reports whether a pause holds t's host, or may be about to.
func (s *Scheduler) Paused(now time.Duration, t *Ticket) bool {
	return max(s.Shared.hold.until, t.Host.hold.until) > now || s.Shared.frozen+t.Host.frozen > 0
}
