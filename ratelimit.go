package polite

import (
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/polite/polite/internal/gate"
	"github.com/polite/polite/internal/quota"
)

// rateLimit is the last wait before sending, and the only one. The attempt leaves
// when its slots, any pause, the rates, the budgets and the quotas all allow it,
// and pays for them at that instant. Afterwards it settles the budgets.
type rateLimit struct {
	t    *Transport
	next http.RoundTripper
}

func (l *rateLimit) RoundTrip(req *http.Request) (*http.Response, error) {
	a := attemptOf(req)
	t, ticket := l.t, &a.ticket
	ticket.Price.Costs = a.costs()
	ticket.Tokens = quota.CostOf(a.note.Input, a.note.Output)
	ticket.Path, ticket.Done = req.URL.Path, a.Done()
	patience := timeLeft(a)
	if t.config.MaxWait > 0 {
		patience = min(patience, t.config.MaxWait)
	}

	now := t.lock()
	a.arrived, ticket.Deadline = now, after(now, patience)
	t.reapLocked(now)
	t.scheduler.Enter(now, ticket)
	if err := a.await(now); err != nil {
		a.emitWait()
		return nil, err
	}

	resp, err := l.next.RoundTrip(req)
	if a.emitWait(); err == nil && len(ticket.Price.Costs) > 0 {
		a.settle(resp)
	}
	return resp, err
}

// readLimitsLocked notes the limits in force, for the attempt to be priced by.
func (a *attempt) readLimitsLocked() {
	a.shared, a.own = a.t.shared, a.host.limits
	a.edition = [2]int{a.t.scheduler.Shared.Edition(), a.host.Edition()}
	if a.ticket.State != gate.Waiting {
		a.ticket.Price.Edition = a.edition
	}
}

// budgets returns the shared budgets, and then the host's.
func (a *attempt) budgets() []Budget {
	if len(a.own.Budgets) == 0 {
		return a.shared.Budgets
	}
	return slices.Concat(a.shared.Budgets, a.own.Budgets)
}

func (a *attempt) costs() (costs []int) {
	for _, b := range a.budgets() {
		cost := 1
		if b.Cost != nil {
			cost = max(0, b.Cost(&a.request))
		}
		costs = append(costs, cost)
	}
	return costs
}

// await waits for a ticket that has been entered to be granted.
// It is called with the lock held, and returns without it.
func (a *attempt) await(now time.Duration) error {
	t, ticket := a.t, &a.ticket
	waited := ticket.State == gate.Waiting
	var expired <-chan time.Time
	if waited {
		ticket.Wake = make(chan struct{}, 1)
		if t.config.MaxWait > 0 {
			timer := time.NewTimer(t.config.MaxWait - (now - a.arrived))
			defer timer.Stop()
			expired = timer.C
		}
		now = t.watchBodiesLocked(now)
	}

	for ticket.State == gate.Waiting {
		if !t.scheduler.Priced(ticket) { // the budgets have changed
			a.readLimitsLocked()
			t.unlock(now)
			costs := a.costs()
			if now = t.lock(); ticket.State == gate.Waiting {
				t.scheduler.Reprice(now, ticket, gate.Price{Costs: costs, Edition: a.edition})
			}
			continue
		}
		t.unlock(now)
		select {
		case <-ticket.Wake:
			now = t.lock()
		case <-ticket.Done:
			now = t.lock()
			t.scheduler.Cancel(now, ticket)
		case <-expired:
			now = t.lock()
			t.scheduler.Expire(now, ticket)
		}
	}

	if ticket.State == gate.Granted && t.scheduler.Priced(ticket) {
		a.readLimitsLocked() // the rates and workers may be newer
	}
	a.sampled = a.host.pool.due(now, a.host.Tally.Sent)
	var refusal *Error
	if ticket.State == gate.Refused {
		refusal = a.refusalLocked(now)
	}
	t.unlock(now)

	if waited {
		a.waited = now - a.arrived
	}
	if refusal != nil {
		return a.refuse(refusal)
	}
	return a.Err()
}

// emitWait announces the attempt's wait, once. It is not called between a grant
// and its sending, where an OnEvent that stalled would bunch requests.
func (a *attempt) emitWait() {
	if d := a.waited; d > 0 {
		a.waited = 0
		a.emit(Event{Kind: EventWait, Gate: gates[a.ticket.Cause], Duration: d})
	}
}

// settle lets each budget correct its estimate from the response.
func (a *attempt) settle(resp *http.Response) {
	t, lease, paid := a.t, a.lease, a.ticket.Stamp.At // the claim may be gone by the time that it does
	for i, b := range a.budgets() {
		if b.Settle == nil {
			continue
		}
		var settled atomic.Bool
		cost, shared := a.ticket.Price.Costs[i], i < len(a.shared.Budgets)
		b.Settle(resp, func(used int) {
			delta := used - cost
			if settled.Swap(true) || used < 0 || delta == 0 || delta < 0 && !b.Refund {
				return
			}
			now := t.lock()
			t.scheduler.Settle(now, paid, &a.host.Host, shared, b.Name, delta)
			t.unlock(now)
			t.reportSettlement(lease, i, delta)
		})
	}
}
