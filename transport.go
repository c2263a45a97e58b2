package polite

import (
	"errors"
	"net/http"

	"github.com/polite/polite/internal/gate"
)

// A Transport is an [http.RoundTripper] that keeps requests inside an API's limits.
// Make one with New for each set of limits, and share it: it is safe for
// concurrent use. It has no goroutine of its own, and needs no Close.
type Transport struct {
	config Config // with its defaults filled in
	chain  *chain // over config.Base
	state
}

// New returns a Transport, or an error that names each bad field and its remedy.
func New(c Config) (*Transport, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	t := &Transport{config: c.withDefaults()}
	t.shared = c.shared().over(Limits{})
	t.scheduler = gate.New(t.shared.gate(c.Workers), t.config.Pause.Max, c.Store != nil)
	t.hosts.init(c)
	t.start()

	base := c.Base
	if base == nil {
		base = newDefaultBase(t.poolNeeds())
	} else if err := t.checkPool(base, c.StrictPool); err != nil {
		return nil, err
	}
	t.chain = t.link(base, t.config.Retry.Attempts)
	return t, nil
}

// link chains the wrappers. The order is what hand-made stacks get wrong:
// everything that limits is inside the retry loop, so each attempt pays and none
// holds a slot while it backs off; and nothing waits below rateLimit, so no
// stall can turn granted requests into a burst.
func (t *Transport) link(base http.RoundTripper, attempts int) *chain {
	var rt http.RoundTripper = &sender{t, base} // the timeouts
	rt = &retryAfter{t, rt}                     // sees each response first; starts the pause, follows quotas
	rt = &adaptive{t, rt}                       // sees each outcome; moves the host's concurrency and rate
	if t.config.Store != nil {
		rt = &fleet{t, rt} // clears the grant with the other processes
	}
	rt = &rateLimit{t, rt}       // the one wait: slots, pause, rates and budgets, granted at one instant
	rt = &hostLimit{t, rt}       // finds the host, and keeps its slot until the body ends
	rt = &retry{t, rt, attempts} // the attempts; holds nothing while it backs off
	return &chain{t, rt, base}
}

// RoundTrip implements [http.RoundTripper]. An error of the Transport's own is an
// [*Error]; a context that has ended gives the context's error.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.chain.RoundTrip(req)
}

// Client returns a new client that uses t. It has no Timeout, since that would
// count the time spent waiting for a turn; see Config.AttemptTimeout.
func (t *Transport) Client() *http.Client { return &http.Client{Transport: t} }

// Wrap returns a RoundTripper with the same limits and state as t, over another
// base. Nil means t's own base.
func (t *Transport) Wrap(base http.RoundTripper) http.RoundTripper {
	if base == nil {
		return t.chain
	}
	_ = t.checkPool(base, false) // it only logs
	return t.link(base, t.config.Retry.Attempts)
}

// CloseIdleConnections closes those of the base transport, if it can.
func (t *Transport) CloseIdleConnections() { t.chain.CloseIdleConnections() }

// A chain is the wrappers over one base.
type chain struct {
	t         *Transport
	top, base http.RoundTripper
}

func (c *chain) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL == nil {
		closeBody(req)
		return nil, errors.New("polite: the request has no URL")
	}
	// A request that comes back to t from below already has its slot, and would
	// deadlock waiting for a second.
	if outer, ok := req.Context().Value(c.t).(*attempt); ok && outer.sending.Load() {
		switch c.base.(type) {
		case *Transport, *chain: // it has further to go
		default:
			outer.reenter()
		}
		return c.base.RoundTrip(req)
	}
	return c.top.RoundTrip(req)
}

func (c *chain) CloseIdleConnections() { closeIdleConnections(c.base) }

func closeIdleConnections(rt http.RoundTripper) {
	if closer, ok := rt.(interface{ CloseIdleConnections() }); ok {
		closer.CloseIdleConnections()
	}
}

func closeBody(req *http.Request) {
	if req.Body != nil {
		_ = req.Body.Close() // nothing was read from it
	}
}
