package gate

import (
	"iter"
	"strings"
	"time"

	"github.com/polite/polite/internal/dialect"
	"github.com/polite/polite/internal/law"
	"github.com/polite/polite/internal/quota"
)

// maxLanes bounds the quota scopes that are followed on one host.
const maxLanes = 32

// A Host is one host's limits, what has been learned of it, and its callers.
type Host struct {
	Scope
	Law    *law.Host // nil: it does not adapt
	Budget string    // the last one that its callers waited for
	InLine bool      // they last waited for a shared limit, and not for one of its own

	main   lane    // for requests that draw on no named scope
	lanes  []*lane // main first
	routes quota.Routes
	turns  turns
	waited Cause // what its callers last spent time waiting for
	flying list  // the granted tickets, oldest first

	line  place // in Scheduler.line, while its next ticket waits only for shared limits
	alarm place // in Scheduler.alarms, while it waits for a time
	busy  place // in Scheduler.busy, while it has a queue
}

// A lane is the callers that draw on one scope of quotas. Each has its own queue,
// so that a spent scope does not hold the others.
type lane struct {
	scope   string
	quotas  quota.Tracker
	probeAt time.Duration // when a quota that refuses callers is next doubted

	queue  queue
	lowest int   // no ticket queued has a lower priority
	costs  []int // their total in each budget
}

func (l *lane) push(t *Ticket) {
	if len(l.queue.heap) == 0 {
		l.lowest, l.costs = t.Priority, l.costs[:0]
	}
	t.lane, l.lowest = l, min(l.lowest, t.Priority)
	l.queue.push(&t.place)
	l.load(t, +1)
}

func (l *lane) remove(t *Ticket) {
	l.queue.remove(&t.place)
	l.load(t, -1)
}

func (l *lane) load(t *Ticket, sign int) {
	for i, cost := range t.Price.Costs {
		if i == len(l.costs) {
			l.costs = append(l.costs, 0)
		}
		l.costs[i] += sign * cost
	}
}

// laneFor returns the lane that a request for path is expected to draw on.
func (h *Host) laneFor(path string) *lane {
	if len(h.lanes) > 1 {
		if l := h.lane(h.routes.Scope(path)); l != nil {
			return l
		}
	}
	return &h.main
}

func (h *Host) lane(scope string) *lane {
	for _, l := range h.lanes {
		if l.scope == scope {
			return l
		}
	}
	return nil
}

// openLane returns the lane for scope, or nil if there is no room for another.
func (h *Host) openLane(now time.Duration, scope string) *lane {
	if l := h.lane(scope); l != nil {
		return l
	}
	l := &lane{scope: strings.Clone(scope)}
	if len(h.lanes) < maxLanes {
		h.lanes = append(h.lanes, l)
		return l
	}
	for i, old := range h.lanes {
		if at, _ := old.quotas.ReadyAt(now, quota.Cost{}); i > 0 && len(old.queue.heap) == 0 && at <= now {
			h.lanes = append(append(h.lanes[:i], h.lanes[i+1:]...), l)
			return l
		}
	}
	return nil
}

// hear takes in the quotas that t's answer reports.
func (h *Host) hear(now time.Duration, t *Ticket, r *dialect.Reading) {
	if t.lane.scope != r.Scope {
		named := h.openLane(now, r.Scope)
		if named == nil {
			return
		}
		// Others under way may have been expected in the wrong lane too.
		h.routes.Learn(t.Path, named.scope)
		for u := range h.Flying() {
			if l := h.laneFor(u.Path); !u.landed && l != u.lane {
				u.lane.quotas.Landed(u.Tokens)
				u.lane, u.mark = l, l.quotas.Sent(now, u.Tokens).From(u.mark)
			}
		}
	}
	t.land()
	t.lane.quotas.Hear(now, t.mark, r)
}

func (t *Ticket) land() {
	if !t.landed {
		t.landed = true
		t.lane.quotas.Landed(t.Tokens)
	}
}

// Flying yields the tickets that hold slots, oldest first.
func (h *Host) Flying() iter.Seq[*Ticket] { return h.flying.tickets }

// waiting yields the tickets that are queued. The one yielded may be removed.
func (h *Host) waiting(yield func(*Ticket) bool) {
	for _, l := range h.lanes {
		for t := range l.queue.list.tickets {
			if !yield(t) {
				return
			}
		}
	}
}

func (l *list) tickets(yield func(*Ticket) bool) {
	for p := l.first; p != nil; {
		next := p.next
		if !yield(p.ticket) {
			return
		}
		p = next
	}
}

// Quotas yields each quota that is being followed, with its scope.
func (h *Host) Quotas(now time.Duration) iter.Seq2[string, dialect.Quota] {
	return func(yield func(string, dialect.Quota) bool) {
		for _, l := range h.lanes {
			for _, q := range l.quotas.Quotas(now) {
				if !yield(l.scope, q) {
					return
				}
			}
		}
	}
}

// Rested reports whether an unused Host could be replaced by a new one
// without breaking a limit, a pause or a quota that is running low.
func (h *Host) Rested(now time.Duration) bool {
	for _, q := range h.Quotas(now) {
		if q.Remaining <= max(q.Limit/2, 0) {
			return false
		}
	}
	return h.hold.until <= now && h.Paid(now) && (h.Law == nil || h.Law.Rested(now))
}
