package polite

import (
	"math/bits"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

const (
	// A trace costs more than all the rest of an attempt, so only one in so many
	// is traced, and no more often than this. An odd number does not fall in step with waves.
	sampleEvery, sampleGap = 7, 10 * time.Millisecond
	// poolWait is longer than it takes to be handed a connection that is free.
	poolWait = 5 * time.Millisecond
	// sampleLife is how long the samples are believed after the last one.
	sampleLife = time.Minute
)

// poolSamples is what became of a host's last eight traced attempts, a bit for each.
// It shows a small pool even behind wrappers that CheckPool cannot see through.
type poolSamples struct {
	at             time.Duration
	queued, dialed uint8
}

// due reports whether the host's nth attempt is to be traced.
func (p *poolSamples) due(now time.Duration, n int64) bool {
	if n%sampleEvery != 0 || p.at != 0 && now < p.at+sampleGap {
		return false
	}
	p.at = now
	return true
}

// trouble reports whether attempts have been queueing for a connection, or dialling one.
func (p *poolSamples) trouble(now time.Duration) (queueing, dialing bool) {
	if now > p.at+sampleLife {
		return false, false
	}
	return bits.OnesCount8(p.queued) >= 3, bits.OnesCount8(p.dialed) >= 6
}

// tracePool returns req with a trace that adds one sample to its host's.
func (a *attempt) tracePool(req *http.Request) *http.Request {
	var asked, dialing atomic.Int64 // hooks run on other goroutines
	dial := func() { dialing.CompareAndSwap(0, int64(a.t.now())) }
	return req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		GetConn:      func(string) { asked.Store(int64(a.t.now())) },
		DNSStart:     func(httptrace.DNSStartInfo) { dial() },
		ConnectStart: func(_, _ string) { dial() },
		GotConn: func(conn httptrace.GotConnInfo) {
			if conn.Reused { // a new connection's dial may have gone unseen
				dial()
			}
			queued := !conn.WasIdle && asked.Load() != 0 && dialing.Load()-asked.Load() > int64(poolWait)
			a.t.mu.Lock()
			defer a.t.mu.Unlock()
			p := &a.host.pool
			p.queued, p.dialed = shiftIn(p.queued, queued), shiftIn(p.dialed, !conn.Reused)
		},
	}))
}

func shiftIn(history uint8, bit bool) uint8 {
	if bit {
		return history<<1 | 1
	}
	return history << 1
}
