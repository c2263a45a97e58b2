package polite

import (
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
	idle     atomic.Int64 // since when nobody has been reading; 0: no body yet, or in Read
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
	b.idle.Store(0)
	n, err := b.inner.Read(p)
	if err == nil {
		b.idle.Store(int64(b.a.t.now()))
		return n, nil
	}
	if err != io.EOF { //nolint:errorlint // Read returns EOF itself
		err = b.a.timeouts.explain(err)
	}
	b.a.release()
	return n, err
}

func (b *body) Close() error {
	defer b.a.release()
	return b.inner.Close()
}

// IdleSince returns since when the body has lain unread, or 0 if it has not.
func (b *body) IdleSince() time.Duration { return time.Duration(b.idle.Load()) }
