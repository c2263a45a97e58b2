package polite_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
)

const (
	ms  = time.Millisecond
	sec = time.Second

	// Hosts that only a fake base ever sees.
	hostA, hostB = "http://a.test", "http://b.test"
)

var (
	noRetries  = polite.Retry{Attempts: 1}
	noLearning = polite.Adaptive{Off: true}
)

// bubble runs a subtest on the fake clock.
func bubble(t *testing.T, name string, f func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

// newTransport is polite.New, and silent unless c has a Logger.
func newTransport(t testing.TB, c polite.Config) *polite.Transport {
	t.Helper()
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	tr, err := polite.New(c)
	if err != nil {
		t.Fatal(err)
	}
	return tr
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// A reply is what a fake server does with one request.
type reply struct {
	status int           // 0: 200
	header []string      // lines such as "Retry-After: 5"
	body   string        // may be empty, and yet has to be read or closed
	stream io.ReadCloser // in place of body
	delay  time.Duration // before the headers or err, unless the request is cancelled
	err    error
}

// throttle is a 429 that names a wait.
func throttle(retryAfter string) reply {
	return reply{status: http.StatusTooManyRequests, header: []string{"Retry-After: " + retryAfter}, body: "slow down"}
}

func (r reply) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		defer req.Body.Close()
	}
	if r.delay > 0 {
		select {
		case <-time.After(r.delay):
		case <-req.Context().Done():
			return nil, req.Context().Err()
		}
	}
	if r.err != nil {
		return nil, r.err
	}
	resp := &http.Response{StatusCode: r.status, Header: http.Header{}, Body: r.stream, ContentLength: -1, Request: req}
	if r.status == 0 {
		resp.StatusCode = http.StatusOK
	}
	if r.stream == nil {
		resp.Body = io.NopCloser(strings.NewReader(r.body))
	}
	for _, line := range r.header {
		name, value, _ := strings.Cut(line, ": ")
		resp.Header.Add(name, value)
	}
	return resp, nil
}

// A fake is a base transport that notes when each request left.
type fake struct {
	answer func(n int, req *http.Request) reply // n counts from 0
	start  time.Time

	mu             sync.Mutex
	sent           []departure
	inFlight, most int // up to the headers
}

type departure struct {
	at  time.Duration // since the fake was made
	url string
}

func newFake(answer func(n int, req *http.Request) reply) *fake {
	return &fake{answer: answer, start: time.Now()}
}

// script gives the replies in turn, and then repeats the last.
func script(replies ...reply) *fake {
	return newFake(func(n int, _ *http.Request) reply { return replies[min(n, len(replies)-1)] })
}

func (f *fake) RoundTrip(req *http.Request) (*http.Response, error) {
	f.mu.Lock()
	n := len(f.sent)
	f.sent = append(f.sent, departure{time.Since(f.start), req.URL.String()})
	f.inFlight++
	f.most = max(f.most, f.inFlight)
	f.mu.Unlock()
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.inFlight--
	}()
	return f.answer(n, req).RoundTrip(req)
}

func (f *fake) departures() []departure {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.sent)
}

// times returns when the requests left whose URLs start with prefix.
func (f *fake) times(prefix string) (times []time.Duration) {
	for _, d := range f.departures() {
		if strings.HasPrefix(d.url, prefix) {
			times = append(times, d.at)
		}
	}
	return times
}

func (f *fake) count() int { return len(f.departures()) }

func (f *fake) peak() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.most
}

// A spyBody counts how often it is closed.
type spyBody struct {
	io.Reader
	closes atomic.Int32
}

func spyOn(text string) *spyBody { return &spyBody{Reader: strings.NewReader(text)} }

func (b *spyBody) Close() error {
	b.closes.Add(1)
	return nil
}

// A result is a call whose response has been read and closed.
type result struct {
	status int
	header http.Header
	body   string
	err    error
	took   time.Duration
}

// newRequest takes header lines as a reply does.
func newRequest(ctx context.Context, method, url string, body io.Reader, header ...string) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		panic(err)
	}
	for _, line := range header {
		name, value, _ := strings.Cut(line, ": ")
		req.Header.Add(name, value)
	}
	return req
}

func do(rt http.RoundTripper, req *http.Request) result {
	start := time.Now()
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return result{err: err, took: time.Since(start)}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return result{resp.StatusCode, resp.Header, string(body), err, time.Since(start)}
}

func get(ctx context.Context, rt http.RoundTripper, url string, header ...string) result {
	return do(rt, newRequest(ctx, http.MethodGet, url, nil, header...))
}

// open returns a response whose body has not been read.
func open(t *testing.T, rt http.RoundTripper, req *http.Request) *http.Response {
	t.Helper()
	resp, err := rt.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { resp.Body.Close() })
	return resp
}

// crowd starts n calls at once, and returns a function that waits for their results.
func crowd(n int, call func(i int) result) (wait func() []result) {
	results := make([]result, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { results[i] = call(i) })
	}
	return func() []result {
		wg.Wait()
		return results
	}
}

// gets starts n GETs in a bubble, and returns once each is done or waiting.
func gets(ctx context.Context, n int, rt http.RoundTripper, url string, header ...string) (wait func() []result) {
	defer synctest.Wait()
	return crowd(n, func(int) result { return get(ctx, rt, url, header...) })
}

// within returns a context whose deadline is d from now.
func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// busiest returns the most of the sorted times that fall in any span.
func busiest(times []time.Duration, span time.Duration) (most int) {
	first := 0
	for i, at := range times {
		for at-times[first] >= span {
			first++
		}
		most = max(most, i-first+1)
	}
	return most
}

// near allows for rounding.
func near(got, want time.Duration) bool { return (got - want).Abs() <= ms }

func wantTimes(t *testing.T, got []time.Duration, want ...time.Duration) {
	t.Helper()
	if !slices.EqualFunc(got, want, near) {
		t.Errorf("requests left at %v, want %v", got, want)
	}
}

func wantStatus(t *testing.T, status int, results ...result) {
	t.Helper()
	for i, r := range results {
		if r.err != nil || r.status != status {
			t.Errorf("call %d of %d: status %d, error %v; want %d", i+1, len(results), r.status, r.err, status)
			return
		}
	}
}

// wantRefusal checks that a call was refused for reason, after the given time.
func wantRefusal(t *testing.T, r result, reason error, after time.Duration) {
	t.Helper()
	_ = refusal(t, r, reason, after)
}

// refusal is wantRefusal, for a test that goes on to look at the error.
func refusal(t *testing.T, r result, reason error, after time.Duration) *polite.Error {
	t.Helper()
	e, ok := errors.AsType[*polite.Error](r.err)
	if !ok || !errors.Is(e, reason) {
		t.Errorf("status %d, error %v; want a *polite.Error for %q", r.status, r.err, reason)
		return new(polite.Error)
	}
	if !near(r.took, after) {
		t.Errorf("refused after %v, want %v: %v", r.took, after, e)
	}
	return e
}

func wantMention(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("no mention of %q in the error: %v", part, err)
		}
	}
}

// wantIdle checks that every slot has been returned, once.
func wantIdle(t *testing.T, tr *polite.Transport) {
	t.Helper()
	if s := tr.Stats(); s.InFlight != 0 || s.Queued != 0 {
		t.Errorf("%d slots in use and %d callers waiting, want none", s.InFlight, s.Queued)
	}
}

// A logbook collects a logger's warnings.
type logbook struct {
	mu    sync.Mutex
	lines []string
}

func (l *logbook) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

func (l *logbook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, string(p))
	return len(p), nil
}

func (l *logbook) warnings() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.lines)
}
