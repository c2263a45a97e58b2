package polite

import (
	"context"
	"io"
	"net/http"
	"slices"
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
	if b.context().Done() != nil && (b.a.lease != nil || !b.a.t.postpone(b)) {
		b.watch()
	}
}

func (b *body) context() context.Context { return b.a.timeouts.context(b.a.Context) }

// watch sees to it that the end of the context releases the slots.
func (b *body) watch() {
	if b.context().Err() != nil {
		b.a.release()
		return
	}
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

// maxUnwatched bounds the slots that can be held, unnoticed, past the end of their contexts.
const maxUnwatched = 8

// unwatched is the open bodies whose contexts nobody watches yet. Watching costs about
// as much as all the rest of an attempt, and most bodies are gone in microseconds.
// So it is put off until the slots matter: when somebody waits, or reads Stats.
type unwatched []*body

func (u *unwatched) remove(b *body) {
	if i := slices.Index(*u, b); i >= 0 {
		*u = slices.Delete(*u, i, i+1)
	}
}

// postpone reports whether b can go unwatched for now.
func (s *state) postpone(b *body) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.scheduler.Shared.Queued > 0 || len(s.unwatched) == maxUnwatched {
		return false
	}
	s.unwatched = append(s.unwatched, b)
	return true
}

// watchBodiesLocked catches up on what was postponed. It lets go of the lock
// meanwhile, and returns the time at which it has it back.
func (s *state) watchBodiesLocked(now time.Duration) time.Duration {
	bodies := s.unwatched
	if len(bodies) == 0 {
		return now
	}
	s.unwatched = nil
	s.unlock(now)
	for _, b := range bodies {
		b.watch()
	}
	return s.lock()
}
