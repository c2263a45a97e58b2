package polite

import (
	"errors"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/polite/polite/internal/law"
)

// adaptive shows each attempt's outcome to the host's control laws, which move
// its concurrency and rate and notice an outage. The laws are in internal/law.
// It runs before the slot is freed, so a cut applies to the very next request.
type adaptive struct {
	t    *Transport
	next http.RoundTripper
}

// What the laws have decided, for telling when it changes.
type decisions struct {
	workers   int
	perSecond float64
	down      bool
}

func (h *host) decided(now time.Duration) decisions {
	if h.Law == nil || h.Law.Calm() {
		return decisions{}
	}
	outage := h.Law.Outage(now)
	return decisions{h.Law.Workers(), h.Law.PerSecond(now), outage.Down && !outage.Doubtful}
}

func (d *adaptive) RoundTrip(req *http.Request) (*http.Response, error) {
	a, t := attemptOf(req), d.t
	resp, err := d.next.RoundTrip(req)
	if err != nil {
		a.kind = a.failure(err)
	}

	var wait time.Duration // that everybody sits out
	if a.held {
		wait = a.verdict.Wait
	}
	var failure string
	switch a.kind {
	case law.Unreachable:
		failure = connectError(err).Error()
	case law.Busy, law.Failed:
		failure = "it answers " + strconv.Itoa(resp.StatusCode)
	}

	now := t.lockLazily(a.answered)
	was := a.host.decided(now)
	t.scheduler.Observe(now, &a.ticket, a.kind, wait)
	is := a.host.decided(now)
	if failure != "" {
		a.host.failure = failure
	}
	t.unlock(now)

	if t.config.OnEvent != nil {
		a.emitWait()
		a.emit(Event{Kind: EventAttempt, Duration: now - a.ticket.LeftAt, Status: statusOf(resp), Throttled: a.verdict.Throttled})
	}
	switch {
	case is.down && !was.down:
		a.emit(Event{Kind: EventDown, Gate: GateOutage, Err: &Error{Err: ErrHostDown, Host: a.host.name, Gate: GateOutage, Limit: failure}})
	case was.down && !is.down:
		a.emit(Event{Kind: EventUp, Gate: GateOutage})
	case is != was:
		a.emit(Event{Kind: EventLimit, Gate: GateLearned, Workers: is.workers, PerSecond: is.perSecond})
	}
	return resp, err
}

// failure says what an error shows of the host.
func (a *attempt) failure(err error) law.Kind {
	switch {
	case abandoned(a.Context):
		return law.Unknown // a caller's own deadline teaches nothing
	case a.timeouts.expired():
		return law.TimedOut
	case connectError(err) != nil:
		return law.Unreachable
	}
	return law.Broken
}

// connectError returns the part of err that shows that no byte of the request
// was sent, or nil. That part names an address, but never a URL.
func connectError(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok && (op.Op == "dial" || op.Op == "proxyconnect") {
		return op
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return dns
	}
	return nil
}
