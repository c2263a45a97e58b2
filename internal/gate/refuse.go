package gate

import "time"

func (s *Scheduler) refuse(now time.Duration, t *Ticket, why *Refusal) {
	s.dequeue(now, t, Refused)
	t.Refusal = why
	t.Host.Tally.Refused++
	s.Shared.Tally.Refused++
}

// Expire refuses t, if it is still waiting, because its Deadline has come.
func (s *Scheduler) Expire(now time.Duration, t *Ticket) {
	if s.Dispatch(now); t.State == Waiting {
		w := Wait{Cause: s.WaitingFor(t.Host), Shared: t.Host.line.index != 0}
		s.refuse(now, t, &Refusal{Reason: PastDeadline, Wait: w})
		s.file(now, t.Host)
	}
}

// screen refuses a waiting ticket that is too costly, or is held for too long.
func (s *Scheduler) screen(now time.Duration, t *Ticket) {
	why := s.exceeded(t)
	if why == nil {
		why = s.overdue(now, t, s.Held(now, t))
	}
	if why != nil {
		s.refuse(now, t, why)
	}
}

func (s *Scheduler) screenAll(now time.Duration, h *Host) {
	for t := range h.waiting {
		s.screen(now, t)
	}
}

func (s *Scheduler) exceeded(t *Ticket) *Refusal {
	if t.Weight == 1 && len(t.Price.Costs) == 0 || !s.Priced(t) {
		return nil
	}
	if why := s.Shared.exceeded(t); why != nil {
		return why
	}
	return t.Host.exceeded(t)
}

// overdue returns a Refusal if a wait imposed by the server is too long for t.
func (s *Scheduler) overdue(now time.Duration, t *Ticket, w Wait) *Refusal {
	switch {
	case w.Until <= now:
		return nil
	case w.Until-now > s.MaxHold:
		return &Refusal{Reason: PastMaxHold, Wait: w}
	case w.Until > t.Deadline:
		return &Refusal{Reason: PastDeadline, Wait: w}
	}
	return nil
}

// screenBacklog refuses the ticket that has just been queued if there is no room
// for it, or if configured limits cannot serve it and those ahead of it in time.
// It counts only what is sure: learned limits may lift, and other hosts may stall.
func (s *Scheduler) screenBacklog(now time.Duration, t *Ticket) {
	scopes := [...]*Scope{&t.Host.Scope, &s.Shared}
	for _, c := range scopes {
		if c.maxQueue > 0 && c.Queued > c.maxQueue {
			s.refuse(now, t, &Refusal{QueueFull, Wait{Cause: s.WaitingFor(t.Host), Shared: c.shared}, c.Queued - 1, c.maxQueue})
			return
		}
	}
	if t.Deadline == Never || !s.Priced(t) {
		return
	}

	l, ahead, totals := t.lane, 0, t.Price.Costs
	if t.Priority <= l.lowest {
		ahead, totals = len(l.queue.heap)-1, l.costs[:len(totals)]
	}
	var w Wait
	if o := t.Host.Law; o != nil && o.Outage(now).Down && !o.Outage(now).Probing {
		w.extend(o.Outage(now).ProbeAt, Outage, false, "")
	}
	resume := max(now, s.Held(now, t).Until)
	for _, c := range scopes {
		if c.rate != nil {
			w.extend(c.rate.ReadyAfter(now, resume, ahead, 1)-s.Slack, Rate, c.shared, "")
		}
		for i, cost := range c.costs(t.Price.Costs) {
			if m := c.budgets[i]; cost > 0 {
				w.extend(m.ReadyAfter(now, resume, c.costs(totals)[i]-cost, cost)-s.Slack, Budget, c.shared, m.Name)
			}
		}
	}
	if w.Until > t.Deadline {
		s.refuse(now, t, &Refusal{Reason: PastDeadline, Wait: w})
	}
}

// down reports whether h has been down for so long, or so plainly, that callers do not wait for it.
func (s *Scheduler) down(now time.Duration, h *Host) bool {
	o := h.Law.Outage(now)
	return o.Unreachable || now >= s.giveUpAt(o.Since)
}

func (s *Scheduler) giveUpAt(since time.Duration) time.Duration {
	return since + min(s.MaxHold, Never-since)
}
