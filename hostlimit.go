package polite

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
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
	a, t := attemptOf(req), l.t
	key, custom := t.config.key(req)
	o := optionsOf(a.Context)
	a.ticket.Priority, a.ticket.Weight = o.priority, max(o.weight, 1)
	a.ticket.Holder, a.body.a = &a.body, a

	t.mu.Lock()
	a.host = t.hostLocked(key, custom)
	a.host.users++
	a.ticket.Host = &a.host.Host
	a.readLimitsLocked()
	t.mu.Unlock()

	defer func() {
		if resp == nil && a.raw != nil { // a hook has panicked
			_ = a.raw.Close()
		}
		if resp == nil || a.bodyless {
			a.release()
		}
	}()
	resp, err = l.next.RoundTrip(req)
	if err == nil && !a.bodyless {
		a.body.hold(resp)
	}
	return resp, err
}

// release gives back all that the attempt holds, once.
func (a *attempt) release() {
	if a.body.released.Swap(true) {
		return
	}
	a.timeouts.stop()
	defer func() { // even if the Store panics
		now := a.t.lockLazily()
		if a.sent {
			a.t.scheduler.Release(now, &a.ticket)
		} else if a.ticket.State != gate.Idle {
			a.t.scheduler.Cancel(now, &a.ticket)
		}
		a.host.users--
		a.host.usedAt = now
		a.t.unlock(now)
	}()
	a.endLease()
}

// A body holds an attempt's slots for as long as its response is being read.
// Holding them until Close would deadlock the common code that defers Close,
// reads to the end and then makes another request.
type body struct {
	a        *attempt
	inner    io.ReadCloser
	unwatch  func() bool
	released atomic.Bool
	idle     atomic.Int64 // since when nobody has been reading; 0: no body yet, or in Read
}

// hold replaces resp.Body in place, since trailers are written to the original Response.
func (b *body) hold(resp *http.Response) {
	b.inner, resp.Body = resp.Body, b
	b.idle.Store(int64(b.a.ticket.AnsweredAt))
	if ctx := b.a.timeouts.context(b.a.Context); ctx.Done() != nil {
		b.unwatch = context.AfterFunc(ctx, b.a.release)
	}
}

func (b *body) Read(p []byte) (int, error) {
	b.idle.Store(0)
	n, err := b.inner.Read(p)
	if err == nil {
		b.idle.Store(int64(b.a.t.now()))
		return n, nil
	}
	if err != io.EOF { //nolint:errorlint // Read returns EOF itself
		err = b.a.timeouts.explain(err)
	}
	b.end()
	return n, err
}

func (b *body) Close() error {
	defer b.end()
	return b.inner.Close()
}

func (b *body) end() {
	if b.unwatch != nil && !b.released.Load() {
		b.unwatch()
	}
	b.a.release()
}

// IdleSince returns since when the body has lain unread, or 0 if it has not.
func (b *body) IdleSince() time.Duration { return time.Duration(b.idle.Load()) }
