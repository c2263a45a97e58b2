package polite

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// A body holds an attempt's slots for as long as its response is being read.
// Holding them until Close would deadlock the common code that defers Close,
// reads to the end and then makes another request.
type body struct {
	a        *attempt
	inner    io.ReadCloser
	unwatch  atomic.Pointer[func() bool]
	released atomic.Bool
	closed   atomic.Bool           // inner is, or is about to be
	drained  atomic.Pointer[error] // what closing inner gave, if that was done at its end
	idle     atomic.Int64          // since when nobody has been reading; 0: no body yet, or in Read
}

// hold replaces resp.Body in place, since trailers are written to the original Response.
func (b *body) hold(resp *http.Response) {
	b.inner, resp.Body = resp.Body, b
	b.idle.Store(int64(b.a.answered))
	if done := b.context().Done(); done != nil && (b.a.lease != nil || !b.a.t.postpone(b, done)) {
		b.watch()
	}
}

func (b *body) context() context.Context { return b.a.timeouts.context(b.a.Context) }

// watch sees to it that the end of the context releases the slots.
func (b *body) watch() {
	stop := context.AfterFunc(b.context(), b.a.release)
	if b.unwatch.Store(&stop); b.released.Load() {
		stop()
	}
}

func (b *body) Read(p []byte) (int, error) {
	if b.drained.Load() != nil {
		return 0, io.EOF
	}
	b.idle.Store(0)
	n, err := b.inner.Read(p)
	if err == nil {
		b.idle.Store(int64(b.a.t.now()))
		return n, nil
	}
	defer b.a.release()
	if err != io.EOF {
		return n, b.a.timeouts.explain(err)
	}
	b.closeDrained()
	return n, err
}

// closedCleanly spares the usual body an allocation.
var closedCleanly = new(error)

// closeDrained closes inner at its end, before the slot goes to anyone else. A base that
// counts a request until Close would otherwise see more in flight than the limit.
func (b *body) closeDrained() {
	if b.closed.Swap(true) {
		return
	}
	result := closedCleanly
	if err := b.inner.Close(); err != nil {
		result = new(err)
	}
	b.drained.Store(result)
}

func (b *body) Close() error {
	defer b.a.release()
	if !b.closed.Swap(true) {
		return b.inner.Close()
	}
	return *cmp.Or(b.drained.Load(), closedCleanly)
}

// IdleSince returns since when the body has lain unread, or 0 if it has not.
func (b *body) IdleSince() time.Duration { return time.Duration(b.idle.Load()) }
