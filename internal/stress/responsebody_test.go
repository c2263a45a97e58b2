package stress_test

import (
	"errors"
	"io"
	"net/http"
	"time"
)

// A responseBody gives its content, and then meets its ending.
// Like those of net/http, it fails once it is closed or its context ends.
type responseBody struct {
	f       *flight
	content string
	ending  string
	read    int
	closed  chan struct{}
}

func (b *responseBody) Read(p []byte) (n int, err error) {
	defer func() {
		if b.read += n; err != nil {
			b.f.call.w.land(b.f)
		}
	}()
	switch {
	case b.isClosed():
		return 0, http.ErrBodyReadAfterClose
	case b.f.ctx.Err() != nil:
		return 0, b.f.ctx.Err()
	case b.read < len(b.content):
		return copy(p, b.content[b.read:]), nil
	case b.ending == "ends":
		return 0, io.EOF
	case b.ending == "breaks":
		return 0, errReset
	case b.ending == "never ends":
		clear(p)
		return len(p), nil
	}
	var drip <-chan time.Time
	if b.ending == "trickles" {
		drip = time.After(100 * ms)
	}
	select {
	case <-drip:
		return copy(p, "\x00"), nil
	case <-b.closed:
		return 0, http.ErrBodyReadAfterClose
	case <-b.f.ctx.Done():
		return 0, b.f.ctx.Err()
	}
}

func (b *responseBody) Close() error {
	w := b.f.call.w
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.flying, b.f)
	if b.isClosed() {
		return errors.New("closed twice")
	}
	close(b.closed)
	return nil
}

func (b *responseBody) isClosed() bool {
	select {
	case <-b.closed:
		return true
	default:
		return false
	}
}
