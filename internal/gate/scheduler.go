// Package gate decides which waiting request leaves next, and when.
//
// A request waits in its host's queue and holds nothing. Only the head of that
// queue joins the line for the shared limits, and only once its own host is ready,
// so hosts take turns. It then pays for its slots, rates and budgets at one instant.
// No later wait can bunch requests, and a caller that gives up has nothing to undo.
//
// A Scheduler has no lock, timer or goroutine. Its owner serializes the calls, gives
// each the time as a positive duration since some fixed start, and after any
// of them calls Dispatch, which says when to call it again.
package gate

import (
	"cmp"
	"time"

	"github.com/polite/polite/internal/law"
)

// A Scheduler admits requests under shared limits and those of their hosts.
type Scheduler struct {
	Shared Scope

	// MaxHold is the longest wait imposed by a server that is sat out.
	MaxHold time.Duration
	// Slack is how far a rate may run ahead, to make up for timers that fire late.
	Slack time.Duration

	seq       int64
	line      queue // of hosts
	lineCause Cause // what the line waits for
	turns     turns
	alarms    heap // of hosts, by time
	busy      list // the hosts that have a queue, in no order
	fleet     fleet
}

// New returns a Scheduler with the given shared limits. With a fleet, each
// grant must be put to the store, and followed by Confirm or Defer.
func New(shared Limits, maxHold time.Duration, withFleet bool) *Scheduler {
	s := &Scheduler{MaxHold: maxHold, Shared: Scope{shared: true}}
	s.Shared.setLimits(0, shared)
	if withFleet {
		s.fleet = fleet{window: 1, cause: Store}
	}
	return s
}

// Init prepares a zero Host. With nil laws it does not adapt.
func (h *Host) Init(l Limits, laws *law.Host) {
	h.Law, h.lanes = laws, []*lane{&h.main}
	h.line.host, h.alarm.host, h.busy.host = h, h, h
	h.setLimits(0, l)
}

// SetLimits changes the limits of h, or the shared ones if h is nil. If budgets are
// involved, the tickets that wait are woken, and stay where they are until Reprice.
func (s *Scheduler) SetLimits(now time.Duration, h *Host, l Limits) {
	repriced := s.scope(h).setLimits(now, l)
	s.eachBusy(h, func(h *Host) {
		for t := range h.waiting {
			if repriced {
				t.wake()
			} else {
				s.screen(now, t)
			}
		}
		s.file(now, h)
	})
}

// scope returns h's Scope, or the shared one if h is nil.
func (s *Scheduler) scope(h *Host) *Scope {
	if h == nil {
		return &s.Shared
	}
	return &h.Scope
}

// eachBusy calls do with h, or if h is nil with every host that has a queue.
func (s *Scheduler) eachBusy(h *Host, do func(*Host)) {
	if h != nil {
		do(h)
		return
	}
	for p := s.busy.first; p != nil; {
		next := p.next
		do(p.host)
		p = next
	}
}

// Priced reports whether t's Price is for the budgets that are in force.
func (s *Scheduler) Priced(t *Ticket) bool {
	return t.Price.Edition == [2]int{s.Shared.edition, t.Host.edition}
}

// Reprice gives a waiting ticket its price under new budgets.
func (s *Scheduler) Reprice(now time.Duration, t *Ticket, p Price) {
	t.lane.load(t, -1)
	t.Price = p
	t.lane.load(t, +1)
	s.screen(now, t)
	s.file(now, t.Host)
}

// Enter leaves t Granted, Waiting or Refused.
func (s *Scheduler) Enter(now time.Duration, t *Ticket) {
	h := t.Host
	s.seq++
	t.Arrival = cmp.Or(t.Arrival, s.seq)
	t.place = place{priority: t.Priority, seq: t.Arrival, ticket: t}
	t.lane = h.laneFor(t.Path)
	s.Shared.rest(now)
	h.rest(now)

	if s.Priced(t) && s.exceeded(t) == nil && h.Queued == 0 && len(s.line.heap) == 0 && s.clear(now, t) {
		s.grant(now, t)
		return
	}
	if s.probe(now, t) {
		return
	}
	s.enqueue(now, t)
	s.screen(now, t)
	s.file(now, h)
	s.Dispatch(now)
	if t.State == Waiting {
		s.screenBacklog(now, t)
		s.file(now, h)
	}
}

// Cancel takes t out of its queue, or takes back a grant that was never used.
func (s *Scheduler) Cancel(now time.Duration, t *Ticket) {
	switch t.State {
	case Waiting:
		s.dequeue(now, t, Idle)
	case Granted:
		s.revoke(now, t)
	}
	s.file(now, t.Host)
}

// Release frees t's slots, if it holds any.
func (s *Scheduler) Release(now time.Duration, t *Ticket) {
	if t.State != Granted {
		return
	}
	if t.AnsweredAt == 0 {
		s.Observe(now, t, law.Unknown, 0)
	}
	s.vacate(t)
	s.fleet.freed(&s.Shared, &t.Host.Scope)
	s.file(now, t.Host)
}

// Dispatch grants all that can be granted, and returns when there may next be more.
func (s *Scheduler) Dispatch(now time.Duration) (next time.Duration) {
	if s.Shared.Queued == 0 {
		return Never
	}
	for p := s.alarms.top(); p != nil && time.Duration(p.seq) <= now; p = s.alarms.top() {
		s.file(now, p.host)
	}
	next = Never
	for p := s.line.next(s.turns.owed(now)); p != nil; p = s.line.next(s.turns.owed(now)) {
		h := p.host
		t, _ := s.head(now, h)
		if t == nil {
			s.file(now, h)
			continue
		}
		if w := s.sharedWait(now, t); w.Until > now {
			s.Shared.count(now, s.Shared.cause)
			s.Shared.cause, s.lineCause, next = w.Cause, w.Cause, w.Until
			break
		}
		s.turns.served(now, s.line.overtakes(p))
		h.turns.served(now, h.overtakes(t))
		s.dequeue(now, t, Granted)
		s.line.remove(p)
		s.grant(now, t)
		s.file(now, h)
	}
	if p := s.alarms.top(); p != nil {
		next = min(next, time.Duration(p.seq))
	}
	return next
}

// file puts h where its next ticket can be served from: in the line, under an
// alarm, or nowhere if only an event can help. Every change to a host ends with it.
func (s *Scheduler) file(now time.Duration, h *Host) {
	if h.Queued == 0 && h.line.index == 0 && h.alarm.index == 0 {
		return
	}
	s.Count(now, h)
	t, w := s.head(now, h)
	if h.alarm.index != 0 {
		s.alarms.remove(&h.alarm)
	}
	switch {
	case t == nil && h.line.index != 0:
		s.line.remove(&h.line)
	case t != nil && h.line.index != 0:
		h.line.priority = h.urgency(now)
		s.line.heap.settle(&h.line, h.line.index-1)
	case t != nil:
		s.seq++
		h.line.priority, h.line.seq = h.urgency(now), s.seq
		s.line.push(&h.line)
	}
	if t == nil && h.Queued > 0 {
		h.cause = w.Cause
		if len(s.line.heap) == 0 {
			s.Shared.count(now, s.Shared.cause)
			s.Shared.cause = w.Cause
		}
		if w.Until != Never {
			h.alarm.seq = int64(w.Until)
			s.alarms.push(&h.alarm)
		}
	}
}

// WaitingFor returns what the callers of h are waiting for, or those of all hosts if h is nil.
func (s *Scheduler) WaitingFor(h *Host) Cause {
	if h != nil && h.line.index != 0 {
		return s.lineCause
	}
	return s.scope(h).cause
}

// Count brings the Tally of h, or the shared one if h is nil, up to now.
func (s *Scheduler) Count(now time.Duration, h *Host) {
	if h != nil && h.Queued > 0 && now > h.counted {
		h.InLine, h.waited = h.line.index != 0, s.WaitingFor(h)
	}
	s.scope(h).count(now, s.WaitingFor(h))
}

func (s *Scheduler) enqueue(now time.Duration, t *Ticket) {
	h := t.Host
	s.Count(now, h)
	s.Count(now, nil)
	if h.Queued == 0 {
		s.busy.insert(&h.busy, nil)
	}
	h.Queued++
	s.Shared.Queued++
	t.State = Waiting
	t.lane.push(t)
}

func (s *Scheduler) dequeue(now time.Duration, t *Ticket, to State) {
	h := t.Host
	s.Count(now, h)
	s.Count(now, nil)
	h.Queued--
	s.Shared.Queued--
	if h.Queued == 0 {
		s.busy.remove(&h.busy)
	}
	t.State, t.Cause = to, h.waited
	t.lane.remove(t)
	t.wake()
}

func (s *Scheduler) grant(now time.Duration, t *Ticket) {
	h := t.Host
	s.Shared.pay(now, t)
	h.pay(now, t)
	s.fleet.ask(t)
	h.flying.insert(&t.place, h.flying.last)
	t.State, t.LeftAt = Granted, now
	t.mark = t.lane.quotas.Sent(now, t.Tokens)
	if t.Stamp.At = now; h.Law != nil {
		t.Stamp = h.Law.Sent(now, h.InFlight)
	}
}

// revoke takes back a grant that was never used.
func (s *Scheduler) revoke(now time.Duration, t *Ticket) {
	h := t.Host
	s.Shared.refund(now, t, s.Priced(t))
	h.refund(now, t, s.Priced(t))
	t.lane.quotas.Unsent(now, t.Tokens)
	if h.Law != nil {
		h.Law.Unsent(now, t.Stamp)
	}
	s.vacate(t)
}

func (s *Scheduler) vacate(t *Ticket) {
	t.State = Idle
	t.Host.flying.remove(&t.place)
	t.Host.InFlight -= t.Weight
	s.Shared.InFlight -= t.Weight
	s.fleet.answered(t)
}
