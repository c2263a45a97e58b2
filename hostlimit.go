package polite

import (
	"cmp"
	"net/http"
	"time"

	"github.com/polite/polite/internal/gate"
)

// hostLimit is each host's semaphore. It finds the request's host and claims
// slots there, and gives them back exactly once: at the first of an error, an empty
// body, the body's end, a read error, Close and the end of the context.
//
// The claim is granted by rateLimit, together with everything else. A slot taken
// here and held through that wait would put an urgent call behind every holder.
type hostLimit struct {
	t    *Transport
	next http.RoundTripper
}

func (l *hostLimit) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	a := attemptOf(req)
	key, custom := l.t.config.key(req)
	a.stake(key, custom)
	defer func() {
		if resp == nil && a.raw != nil { // a hook has panicked
			_ = a.raw.Close()
		}
		a.first, a.arrival = cmp.Or(a.first, a.ticket.Stamp), a.ticket.Arrival
		if resp == nil || a.bodyless {
			a.release()
		} else {
			a.body.hold(resp)
		}
	}()
	return l.next.RoundTrip(req)
}

// stake makes the attempt's claim on the host with the given key.
func (a *attempt) stake(key string, custom bool) {
	o := optionsOf(a.Context)
	a.claim, a.body.a = claims.Get().(*claim), a
	ticket := &a.ticket
	ticket.Priority, ticket.Weight, ticket.Holder = o.priority, max(o.weight, 1), &a.body
	ticket.Attempts, ticket.First, ticket.Arrival = int(a.number)-1, a.first, a.arrival

	a.t.mu.Lock()
	a.host = a.t.hostLocked(key, custom)
	a.host.users++
	ticket.Host = &a.host.Host
	a.readLimitsLocked()
	a.t.mu.Unlock()
}

// release gives back all that the attempt holds, once.
func (a *attempt) release() {
	if a.body.released.Swap(true) {
		return
	}
	if stop := a.body.unwatch.Load(); stop != nil {
		(*stop)()
	}
	a.timeouts.stop()
	defer func() { // even if the Store panics
		now := a.t.lockLazily(0)
		a.vacateLocked(now)
		a.t.unlock(now)
	}()
	a.endLease()
}

func (a *attempt) vacateLocked(now time.Duration) {
	t, c := a.t, a.claim
	if a.sent {
		t.scheduler.Release(now, &c.ticket)
	} else if c.ticket.State != gate.Idle {
		t.scheduler.Cancel(now, &c.ticket)
	}
	a.host.users--
	a.host.usedAt = now
	t.forgetBodyLocked(&a.body)

	a.claim, *c = nil, claim{}
	claims.Put(c)
}
