package stress_test

import (
	"io"
	"log/slog"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/polite/polite"
)

const kib, mib = 1 << 10, 1 << 20

// A baseFunc is a base transport that cannot fail.
type baseFunc func(*http.Request) *http.Response

func (f baseFunc) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		_ = req.Body.Close()
	}
	resp := f(req)
	resp.Request = req
	return resp, nil
}

// reply returns a response with no body, and headers written as "Name: value".
func reply(status int, lines ...string) *http.Response {
	resp := &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody, ContentLength: -1}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		resp.Header.Add(name, value)
	}
	return resp
}

func newTransport(t *testing.T, c polite.Config) *polite.Transport {
	t.Helper()
	c.Logger = slog.New(slog.DiscardHandler)
	transport, err := polite.New(c)
	if err != nil {
		t.Fatal(err)
	}
	return transport
}

func get(rt http.RoundTripper, url string) (*http.Response, error) {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	return rt.RoundTrip(req)
}

// statusOf gets url and closes the body. It returns 0 for an error.
func statusOf(rt http.RoundTripper, url string) int {
	resp, err := get(rt, url)
	if err != nil {
		return 0
	}
	_ = resp.Body.Close()
	return resp.StatusCode
}

// A flood is a body that repeats a pattern, and counts what is read of it.
type flood struct {
	pattern string
	size    int64         // 0: endless
	piece   int           // the most that one Read gives; 0: no limit
	gap     time.Duration // before each Read

	read   atomic.Int64
	closed atomic.Bool
}

func (f *flood) Read(p []byte) (int, error) {
	time.Sleep(f.gap)
	at := f.read.Load()
	switch {
	case f.closed.Load():
		return 0, http.ErrBodyReadAfterClose
	case f.size > 0 && at == f.size:
		return 0, io.EOF
	case f.size > 0:
		p = p[:min(int64(len(p)), f.size-at)]
	}
	if f.piece > 0 {
		p = p[:min(len(p), f.piece)]
	}
	n := copy(p, f.pattern[at%int64(len(f.pattern)):])
	for n < len(p) {
		n += copy(p[n:], f.pattern)
	}
	f.read.Add(int64(n))
	return n, nil
}

func (f *flood) Close() error {
	f.closed.Store(true)
	return nil
}

// liveHeap collects twice, since a sync.Pool lets go on the second time.
func liveHeap() int {
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

// allocatedBy returns the bytes that the process allocates while do runs.
func allocatedBy(do func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}
