package polite

import (
	"context"
	"net/http"
	"sync/atomic"
)

// minIdleConns leaves room for SetLimits to raise the workers. A pool keeps
// only as many connections as were in use at once, so the room costs nothing.
const minIdleConns = 1024

// stockTransport is http.DefaultTransport before anyone replaces it.
var stockTransport, _ = http.DefaultTransport.(*http.Transport)

// A defaultBase is the base when Config names none. It looks at
// http.DefaultTransport for each request, since a mock may be installed at any time.
type defaultBase struct {
	own     *http.Transport
	closing atomic.Bool
}

func newDefaultBase(perHost, total int) *defaultBase {
	own := &http.Transport{Proxy: http.ProxyFromEnvironment}
	if stockTransport != nil {
		own = stockTransport.Clone()
	}
	// Through a proxy, or under a custom Key, one pool may serve every worker.
	own.MaxIdleConns = max(perHost, total, minIdleConns)
	own.MaxIdleConnsPerHost = own.MaxIdleConns
	return &defaultBase{own: own}
}

// replacement returns what http.DefaultTransport has been replaced by, or nil.
func replacement() http.RoundTripper {
	if rt, ok := http.DefaultTransport.(*http.Transport); ok && rt == stockTransport {
		return nil
	}
	return http.DefaultTransport
}

func (b *defaultBase) RoundTrip(req *http.Request) (*http.Response, error) {
	// The replacement may be this very Transport, or be built on it.
	if rt := replacement(); rt != nil && req.Context().Value(b) == nil {
		return rt.RoundTrip(req.WithContext(context.WithValue(req.Context(), b, b)))
	}
	return b.own.RoundTrip(req)
}

func (b *defaultBase) CloseIdleConnections() {
	b.own.CloseIdleConnections()
	if b.closing.CompareAndSwap(false, true) { // as above, it may lead back here
		defer b.closing.Store(false)
		closeIdleConnections(replacement())
	}
}
