package gate

import "time"

// maxAsking is how many grants may be before the store at once.
const maxAsking = 16

// fleet paces the questions put to a store that other processes share. While the
// store imposes waits that a timer can measure there is one at a time, so that callers queue here, in
// order, and not there. The zero fleet is no store.
type fleet struct {
	asking, window int
	cause          Cause         // of the store's last wait
	takes          time.Duration // to answer, over the last few
}

func (f *fleet) full() bool { return f.window > 0 && f.asking >= f.window }

func (f *fleet) ask(t *Ticket) {
	if t.asking = f.window > 0; t.asking {
		f.asking++
	}
}

func (f *fleet) answered(t *Ticket) {
	if t.asking {
		t.asking = false
		f.asking--
	}
}

// freed ends a wait for the fleet's slots, since one has just been given back.
func (f *fleet) freed(scopes ...*Scope) {
	for _, c := range scopes {
		if c.store.Cause == Workers {
			c.store = Wait{}
		}
	}
}

// StoreTakes returns how long the store has lately taken to grant a ticket.
func (s *Scheduler) StoreTakes() time.Duration { return s.fleet.takes }

// Confirm records that the store has granted t, to leave at the end of w.
func (s *Scheduler) Confirm(now time.Duration, t *Ticket, w Wait) {
	asked := now - t.LeftAt
	s.fleet.takes += (asked - s.fleet.takes) / maxAsking
	s.Shared.Tally.Waited[Store] += asked
	t.Host.Tally.Waited[Store] += asked
	t.LeftAt = max(now, w.Until)

	s.fleet.answered(t)
	s.fleet.window, s.fleet.cause = min(s.fleet.window+1, maxAsking), Store
	if w.Until > now {
		s.delay(t, w)
	}
	s.file(now, t.Host)
}

// Defer takes back t's grant, and returns it to its place in the queue until the end of w.
func (s *Scheduler) Defer(now time.Duration, t *Ticket, w Wait) {
	s.revoke(now, t)
	t.Probe = false
	s.enqueue(now, t)
	s.delay(t, w)
	s.screen(now, t)
	if t.State == Waiting && w.Cause != Workers && w.Until > t.Deadline {
		s.refuse(now, t, &Refusal{Reason: PastDeadline, Wait: w})
	}
	s.file(now, t.Host)
}

func (s *Scheduler) delay(t *Ticket, w Wait) {
	s.fleet.window, s.fleet.cause = 1, w.Cause
	c := &t.Host.Scope
	if w.Shared {
		c = &s.Shared
	}
	c.store.extend(w.Until, w.Cause, w.Shared, "")
}
