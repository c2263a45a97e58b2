// Package politetest provides a fake API that enforces rate limits, for testing
// the code that has to stay within them.
//
// It shares no limiting code with package polite, so a fault in one cannot hide
// behind the same fault in the other.
package politetest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/polite/polite"
)

// An API answers 200 within its limits and 429 beyond them, on every host and
// path. A refused request uses up nothing. The zero API refuses nothing.
//
// A request whose body is JSON with "messages" gets an OpenAI-style chat
// completion with its usage, as server-sent events if it sets "stream".
// Any other gets {"ok":true} and costs no tokens.
//
// As an [http.Handler] it can stand behind a real server. As an
// [http.RoundTripper] it opens no socket and starts no goroutine, so inside
// [testing/synctest] an hour of traffic takes milliseconds.
//
// An API is safe for concurrent use. Set its fields before the first request.
type API struct {
	// Rate limits requests, by a token bucket of size Burst that starts full.
	// With no Burst the bucket holds one request and a quarter of a second's
	// refill (a quarter of Per, if that is less), which lets evenly spaced
	// requests through a network that jitters.
	Rate polite.Rate

	// Tokens limits what chat requests use, input and output together, charged
	// on arrival. With no Burst the bucket holds N, as LLM providers' do.
	Tokens polite.Rate

	// Usage says what a chat request uses, given the text of its messages and
	// its max_tokens (0 if absent). Nil means a token for every 4 bytes of the
	// prompt, and all of maxTokens, or 16 if there is none. It may be called
	// concurrently, and is called for refused requests too.
	Usage func(prompt string, maxTokens int) (input, output int)

	Workers int           // requests in flight; 0: any number
	Latency time.Duration // how long a served request takes; refusals are instant

	// NoRetryAfter leaves refusals bare. Otherwise they carry Retry-After, in
	// whole seconds, rounded up.
	NoRetryAfter bool

	// QuotaHeaders describes each bucket on every response, as OpenAI does:
	// X-Ratelimit-{Limit,Remaining,Reset}-{Requests,Tokens}. The limit is the
	// bucket's size, and the reset is the time until it is full.
	QuotaHeaders bool

	mu       sync.Mutex
	requests bucket
	tokens   bucket
	inFlight int
	stats    Stats
}

// Stats counts what an API has seen.
type Stats struct {
	Served   int // requests let in, even if the caller then gave up
	Rejected int // requests answered with 429
	Tokens   int // used by the requests served
	Peak     int // the most requests in flight at once
}

// Stats returns the counts so far.
func (a *API) Stats() Stats {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.stats
}

// ServeHTTP implements [http.Handler].
func (a *API) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	status, body, err := a.answer(req, w.Header())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.WriteHeader(status)
	_, _ = w.Write(body) // it fails only if the client has gone
}

// RoundTrip implements [http.RoundTripper].
func (a *API) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		defer req.Body.Close()
	}
	header := http.Header{}
	status, body, err := a.answer(req, header)
	if err != nil {
		return nil, err
	}
	resp := &http.Response{
		Status:        fmt.Sprintf("%d %s", status, http.StatusText(status)),
		StatusCode:    status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        header,
		Body:          io.NopCloser(bytes.NewReader(body)),
		ContentLength: int64(len(body)),
		Request:       req,
	}
	if req.Method == http.MethodHead {
		resp.Body = http.NoBody
	}
	return resp, nil
}

// answer fills in header and returns the rest of the response. The request has
// left flight by then, so a client that keeps to Workers is never refused.
func (a *API) answer(req *http.Request, header http.Header) (status int, body []byte, err error) {
	if err := req.Context().Err(); err != nil {
		return 0, nil, err
	}
	c, err := readChat(req.Body, a.Usage)
	if err != nil {
		return 0, nil, fmt.Errorf("politetest: reading the request: %w", err)
	}
	header.Set("Content-Type", "application/json")
	if reason := a.admit(c.cost(), header); reason != "" {
		const format = `{"error":{"message":%q,"code":"rate_limit_exceeded"}}` + "\n"
		return http.StatusTooManyRequests, fmt.Appendf(nil, format, reason), nil
	}
	defer a.leave()
	if err := sleep(req.Context(), a.Latency); err != nil {
		return 0, nil, err
	}
	switch {
	case c == nil:
		return http.StatusOK, []byte(`{"ok":true}` + "\n"), nil
	case c.stream:
		header.Set("Content-Type", "text/event-stream")
		return http.StatusOK, c.events(), nil
	}
	return http.StatusOK, c.completion(), nil
}

// admit takes the request in, or returns the reason why not.
func (a *API) admit(cost int, header http.Header) (reason string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	a.requests.refill(now, a.Rate, jitterRoom(a.Rate))
	a.tokens.refill(now, a.Tokens, float64(a.Tokens.N))

	wait := max(a.requests.wait(1), a.tokens.wait(cost))
	switch {
	case !a.tokens.holds(cost):
		wait = 0 // no wait would help
		reason = fmt.Sprintf("Request too large: limit %.0f tokens, requested %d.", a.tokens.size, cost)
	case a.tokens.wait(cost) > 0:
		reason = "Rate limit reached for tokens."
	case wait > 0:
		reason = "Rate limit reached for requests."
	case a.Workers > 0 && a.inFlight >= a.Workers:
		wait = time.Second
		reason = "Too many concurrent requests."
	}

	if reason == "" {
		a.requests.take(1)
		a.tokens.take(cost)
		a.inFlight++
		a.stats.Served++
		a.stats.Tokens += cost
		a.stats.Peak = max(a.stats.Peak, a.inFlight)
	} else {
		a.stats.Rejected++
	}
	if wait > 0 && !a.NoRetryAfter {
		header.Set("Retry-After", strconv.Itoa(int((wait+time.Second-1)/time.Second)))
	}
	if a.QuotaHeaders {
		a.requests.describe(header, "Requests")
		a.tokens.describe(header, "Tokens")
	}
	return reason
}

func (a *API) leave() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.inFlight--
}

func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
