package gate

import (
	"math"
	"time"
)

// head returns the ticket that h would send now if the shared limits let it,
// or else how long h must wait.
func (s *Scheduler) head(now time.Duration, h *Host) (*Ticket, Wait) {
	if h.Queued == 0 {
		return nil, Wait{}
	}
	oldest := h.turns.owed(now)
	var best *Ticket
	soonest := Wait{Until: Never, Cause: Budget}
	for i := 0; i < len(h.lanes); i++ {
		p := h.lanes[i].queue.next(oldest)
		if p == nil {
			continue
		}
		t := p.ticket
		if !s.belongs(now, t) {
			best, i = nil, -1 // the lanes have changed, so start again
			continue
		}
		if !s.Priced(t) {
			continue
		}
		if at, _ := t.lane.quotas.ReadyAt(now, t.Tokens); at > now {
			if at < soonest.Until {
				soonest = Wait{at, Quota, false, t.lane.scope}
			}
		} else if best == nil || oldest && t.seq < best.seq || !oldest && t.before(&best.place) {
			best = t
		}
	}
	if best == nil {
		return nil, soonest
	}
	w := s.hostWait(now, best)
	if w.Until <= now {
		return best, w
	}
	if w.Cause == Outage {
		// Its callers are refused from a time that may come before the next probe.
		if s.down(now, h) {
			for t := range h.waiting {
				s.refuse(now, t, &Refusal{Reason: HostDown, Wait: w})
			}
		}
		w.Until = min(w.Until, s.giveUpAt(h.Law.Outage(now).Since))
	}
	w.Until = min(w.Until, soonest.Until) // a lane that comes ready may have a more urgent ticket
	return nil, w
}

// belongs reports whether t is in the right queue, and takes it out of the wrong one.
func (s *Scheduler) belongs(now time.Duration, t *Ticket) bool {
	if t.cancelled() {
		s.dequeue(now, t, Idle)
		return false
	}
	l := t.Host.laneFor(t.Path)
	if l == t.lane {
		return true
	}
	t.lane.remove(t)
	l.push(t)
	s.screen(now, t)
	return false
}

// hostWait is what t's host makes it wait for, quotas apart.
func (s *Scheduler) hostWait(now time.Duration, t *Ticket) (w Wait) {
	h := t.Host
	if h.Law == nil || h.Law.Calm() {
		h.wait(now, t, s.Slack, h.even() || s.Shared.even(), &w)
		return w
	}
	if o := h.Law.Outage(now); o.Down && o.ProbeAt > now {
		return Wait{Until: o.ProbeAt, Cause: Outage}
	}
	paceAt := h.Law.PaceAt(now, t.Attempts)
	h.wait(now, t, s.Slack, h.even() || s.Shared.even() || h.Law.PerSecond(now) > 0, &w)
	if w.Until > now && w.Cause == Pause {
		return w
	}
	// A request heavier than what was learned goes alone.
	if limit := h.Law.Workers(); limit > 0 && h.InFlight > 0 && h.InFlight+t.Weight > limit {
		return Wait{Until: Never, Cause: Learned}
	}
	w.extend(paceAt-s.Slack, Learned, false, "")
	return w
}

func (s *Scheduler) sharedWait(now time.Duration, t *Ticket) (w Wait) {
	s.Shared.wait(now, t, s.Slack, s.Shared.even(), &w)
	if w.Until <= now && s.fleet.full() {
		w.extend(Never, s.fleet.cause, true, "")
	}
	return w
}

// clear reports whether no limit stands in t's way.
func (s *Scheduler) clear(now time.Duration, t *Ticket) bool {
	return (t.Probe || t.lane.ready(now, t)) && s.hostWait(now, t).Until <= now && s.sharedWait(now, t).Until <= now
}

// urgency is the priority with which h stands in the line.
func (h *Host) urgency(now time.Duration) int {
	most := math.MinInt
	for _, l := range h.lanes {
		if p := l.queue.heap.top(); p != nil && l.ready(now, p.ticket) {
			most = max(most, p.priority)
		}
	}
	return most
}

func (l *lane) ready(now time.Duration, t *Ticket) bool {
	at, _ := l.quotas.ReadyAt(now, t.Tokens)
	return at <= now
}

// overtakes reports whether serving t would pass over an older ticket of h.
func (h *Host) overtakes(t *Ticket) bool {
	for _, l := range h.lanes {
		if l.queue.overtakes(&t.place) {
			return true
		}
	}
	return false
}
