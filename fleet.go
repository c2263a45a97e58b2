package polite

import (
	"net/http"
	"slices"
	"time"

	"github.com/polite/polite/internal/gate"
)

// minStoreWait keeps a Store that names no wait from being asked in a tight loop.
const minStoreWait = time.Millisecond

// fleet clears each grant with the Store. If the other processes have used the
// limit up, the grant is taken back and the attempt returns to the head of its queue.
type fleet struct {
	t    *Transport
	next http.RoundTripper
}

func (f *fleet) RoundTrip(req *http.Request) (*http.Response, error) {
	a, t := attemptOf(req), f.t
	for {
		wait, granted, err := f.ask(a)
		if err != nil {
			return nil, err
		}
		if granted {
			return f.next.RoundTrip(req)
		}
		now := t.lock()
		t.scheduler.Defer(now, &a.ticket, wait)
		if err := a.await(now); err != nil {
			return nil, err
		}
	}
}

// ask returns whether a may leave now, or else what it must wait for.
func (f *fleet) ask(a *attempt) (wait gate.Wait, granted bool, err error) {
	t, ticket := f.t, &a.ticket
	claim := Claim{Host: a.host.storeID, Shared: *a.shared, PerHost: *a.own, Weight: ticket.Weight, Costs: ticket.Price.Costs, Probe: ticket.Probe}
	grant, err := t.config.Store.Admit(a.Context, claim)
	if err == nil && grant.OK {
		a.lease = &Report{Claim: claim, Lease: grant.Lease}
	}
	if a.Err() != nil {
		return wait, false, a.Err()
	}
	f.noteHealth(a, err != nil || grant.Degraded)
	if err != nil {
		return wait, false, a.refuse(&Error{Err: err, Gate: GateStore})
	}

	now := t.lock()
	wait = gate.Wait{Until: after(now, grant.Wait), Cause: gate.Store, Shared: grant.Shared}
	if cause := slices.Index(gates[:], grant.Gate); cause > 0 {
		wait.Cause = gate.Cause(cause)
	}
	switch {
	case grant.OK:
		// Holding the others back for less than a timer can measure would cost a
		// high rate more than the wait itself.
		if grant.Wait <= timerSlack {
			wait.Until = now
		}
		t.scheduler.Confirm(now, ticket, wait)
	case grant.Gate == GatePause && grant.Wait > 0: // from here on it is a pause like our own
		t.scheduler.Pause(now, a.scope(grant.Shared), wait.Until)
		wait = gate.Wait{Cause: gate.Pause}
	default:
		wait.Until = max(wait.Until, now+minStoreWait)
	}
	t.unlock(now)
	if !grant.OK {
		return wait, false, nil
	}

	if err := sleep(a, grant.Wait); err != nil {
		return wait, false, err
	}
	// A pause may have begun here while the Store was being asked.
	now = t.lock()
	paused := !ticket.Probe && t.scheduler.Paused(now, ticket)
	t.unlock(now)
	if paused {
		a.endLease()
		a.lease = nil
	}
	return gate.Wait{Cause: gate.Pause}, !paused, nil
}

// noteHealth says so once when the Store is lost, and once when it is back.
func (f *fleet) noteHealth(a *attempt, down bool) {
	f.t.mu.Lock()
	was := f.t.storeDown
	f.t.storeDown = down
	f.t.mu.Unlock()
	if down && !was {
		a.emit(Event{Kind: EventDown, Gate: GateStore})
	} else if was && !down {
		a.emit(Event{Kind: EventUp, Gate: GateStore})
	}
}

// report tells the Store of news about the attempt, if it has a lease there.
func (a *attempt) report(news Report) {
	if a.lease != nil {
		news.Claim, news.Lease = a.lease.Claim, a.lease.Lease
		a.t.config.Store.Report(news)
	}
}

func (a *attempt) endLease() {
	if a.lease != nil {
		a.report(Report{Done: true, Unsent: !a.sent})
	}
}

func (t *Transport) reportSettlement(lease *Report, budget, delta int) {
	if lease != nil {
		adjust := make([]int, len(lease.Claim.Costs))
		adjust[budget] = delta
		t.config.Store.Report(Report{Claim: lease.Claim, Lease: lease.Lease, Adjust: adjust})
	}
}
