// Package peek reads the start of a body within a time limit, and loses none of it.
package peek

import (
	"io"
	"slices"
	"time"
)

// firstChunk is enough for most error bodies.
const firstChunk = 512

// A Body is a body whose start has been read ahead.
type Body struct {
	body    io.ReadCloser
	data    []byte     // read ahead and not yet passed on
	err     error      // what follows data, if that is known
	pending chan chunk // a Read of body that is still under way
}

type chunk struct {
	data []byte
	err  error

	panicked any // what the Read panicked with
}

// raise passes on a panic, on a goroutine whose owner can recover from it.
func (c chunk) raise() {
	if c.panicked != nil {
		panic(c.panicked)
	}
}

// Ahead reads up to limit bytes of body, for no longer than wait and until done is
// closed. The Body returned yields all of body, and must be closed in its place.
// A read that outlasts the wait goes on until it returns or the Body is closed.
func Ahead(body io.ReadCloser, limit int, wait time.Duration, done <-chan struct{}) *Body {
	b := &Body{body: body}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	for b.err == nil && len(b.data) < limit {
		pending := make(chan chunk, 1)
		room := min(max(len(b.data), firstChunk), limit-len(b.data))
		b.data = slices.Grow(b.data, room)
		buf := b.data[len(b.data):][:room]
		go func() {
			var c chunk
			defer func() {
				c.panicked = recover()
				pending <- c
			}()
			n, err := body.Read(buf)
			c.data, c.err = buf[:n], err
		}()
		select {
		case c := <-pending:
			c.raise()
			b.data, b.err = b.data[:len(b.data)+len(c.data)], c.err
			continue
		case <-timer.C:
		case <-done:
		}
		b.pending = pending
		break
	}
	return b
}

// Bytes returns what has been read ahead and not yet been passed on.
func (b *Body) Bytes() []byte { return slices.Clip(b.data) }

// Whole reports whether Bytes reaches the end of the body.
func (b *Body) Whole() bool { return b.err == io.EOF } //nolint:errorlint // Read returns EOF itself

func (b *Body) Read(p []byte) (int, error) {
	if len(b.data) == 0 && b.pending != nil {
		c := <-b.pending
		b.data, b.err, b.pending = c.data, c.err, nil
		c.raise()
	}
	if len(b.data) > 0 {
		n := copy(p, b.data)
		b.data = b.data[n:]
		return n, nil
	}
	if b.err != nil {
		return 0, b.err
	}
	return b.body.Read(p)
}

// Close closes the body, which ends a read that is still under way.
func (b *Body) Close() error { return b.body.Close() }
