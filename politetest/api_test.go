package politetest_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/politetest"
)

// chat100 uses 2 tokens of input and 98 of output.
const chat100 = `{"model":"m","max_tokens":98,"messages":[{"content":"abcd"},{"content":[{"type":"text","text":"efgh"}]}]}`

func post(t *testing.T, api *politetest.API, body string) (*http.Response, string) {
	t.Helper()
	resp, err := api.RoundTrip(httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return resp, string(text)
}

func wantStats(t *testing.T, api *politetest.API, want politetest.Stats) {
	t.Helper()
	if got := api.Stats(); got != want {
		t.Errorf("Stats = %+v, want %+v", got, want)
	}
}

func TestRate(t *testing.T) {
	for _, tt := range []struct {
		name   string
		rate   polite.Rate
		gaps   []time.Duration // taken in turn
		served int             // of 100
	}{
		{"no limit", polite.Rate{}, []time.Duration{0}, 100},
		{"burst", polite.Rate{N: 10, Per: time.Second, Burst: 7}, []time.Duration{0}, 7},
		{"default burst", polite.PerSecond(100), []time.Duration{0}, 26},
		{"default burst of a slow rate", polite.PerMinute(2), []time.Duration{0}, 1},
		{"exact pace", polite.Rate{N: 3, Per: time.Second, Burst: 1}, []time.Duration{time.Second / 3}, 100},
		{"twice the pace", polite.Rate{N: 1, Per: time.Second, Burst: 1}, []time.Duration{time.Second / 2}, 50},
		{"jitter", polite.PerSecond(1), []time.Duration{800 * time.Millisecond, 1200 * time.Millisecond}, 100},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				api := &politetest.API{Rate: tt.rate}
				for i := range 100 {
					post(t, api, "")
					time.Sleep(tt.gaps[i%len(tt.gaps)])
				}
				wantStats(t, api, politetest.Stats{Served: tt.served, Rejected: 100 - tt.served, Peak: 1})
			})
		})
	}
}

func TestRefusalNamesAWaitThatWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &politetest.API{Tokens: polite.PerMinute(240), Rate: polite.PerSecond(40), QuotaHeaders: true}
		post(t, api, chat100)
		post(t, api, chat100)
		resp, _ := post(t, api, chat100)
		for name, want := range map[string]string{
			"Retry-After":                    "15",
			"X-Ratelimit-Limit-Tokens":       "240",
			"X-Ratelimit-Remaining-Tokens":   "40",
			"X-Ratelimit-Reset-Tokens":       "50s",
			"X-Ratelimit-Limit-Requests":     "11",
			"X-Ratelimit-Remaining-Requests": "9",
			"X-Ratelimit-Reset-Requests":     "50ms",
		} {
			if got := resp.Header.Get(name); got != want {
				t.Errorf("%s = %q, want %q", name, got, want)
			}
		}
		time.Sleep(15 * time.Second)
		post(t, api, chat100)
		wantStats(t, api, politetest.Stats{Served: 3, Rejected: 1, Tokens: 300, Peak: 1})
	})
}

func TestBareRefusals(t *testing.T) {
	for want, api := range map[string]*politetest.API{
		"Rate limit reached": {Rate: polite.PerHour(1), NoRetryAfter: true},
		"Request too large":  {Tokens: polite.PerMinute(99)},
	} {
		post(t, api, chat100)
		resp, body := post(t, api, chat100)
		if resp.StatusCode != http.StatusTooManyRequests || len(resp.Header) != 1 || !strings.Contains(body, want) {
			t.Errorf("got %s %v %s, want a bare 429 with %q", resp.Status, resp.Header, body, want)
		}
	}
}

func TestWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &politetest.API{Workers: 3, Latency: time.Second}
		start := time.Now()
		for range 2 {
			var wg sync.WaitGroup
			for range 5 {
				wg.Go(func() { post(t, api, "") })
			}
			wg.Wait()
		}
		wantStats(t, api, politetest.Stats{Served: 6, Rejected: 4, Peak: 3})
		if took := time.Since(start); took != 2*time.Second {
			t.Errorf("two waves took %v", took)
		}
	})
}

func TestChat(t *testing.T) {
	const usage = `"usage":{"prompt_tokens":8,"completion_tokens":49,"total_tokens":57}`
	api := &politetest.API{Usage: func(prompt string, maxTokens int) (int, int) { return len(prompt), maxTokens / 2 }}
	if _, body := post(t, api, chat100); !json.Valid([]byte(body)) || !strings.Contains(body, usage) {
		t.Errorf("completion = %s", body)
	}
	resp, body := post(t, api, `{"stream":true,`+chat100[1:])
	if resp.Header.Get("Content-Type") != "text/event-stream" || !strings.HasSuffix(body, usage+"}\n\ndata: [DONE]\n\n") {
		t.Errorf("stream = %v %s", resp.Header, body)
	}
	for _, other := range []string{"", "{", `{"name":"x"}`, `{"messages":3}`} {
		if _, body := post(t, api, other); body != `{"ok":true}`+"\n" {
			t.Errorf("%q got %s", other, body)
		}
	}
	wantStats(t, api, politetest.Stats{Served: 6, Tokens: 114, Peak: 1})
}

type closeSpy struct {
	io.Reader
	closed bool
}

func (c *closeSpy) Close() error { c.closed = true; return nil }

func TestRoundTripClosesTheBodyOnEveryPath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &politetest.API{Workers: 1, Latency: time.Minute}
		for _, tt := range []struct {
			timeout time.Duration
			body    io.Reader
			want    error
		}{
			{0, strings.NewReader("x"), context.DeadlineExceeded},
			{time.Second, strings.NewReader("x"), context.DeadlineExceeded},
			{time.Hour, iotest.ErrReader(io.ErrClosedPipe), io.ErrClosedPipe},
			{time.Hour, strings.NewReader("x"), nil},
		} {
			ctx, cancel := context.WithTimeout(t.Context(), tt.timeout)
			body := &closeSpy{Reader: tt.body}
			_, err := api.RoundTrip(httptest.NewRequestWithContext(ctx, http.MethodPost, "/", body))
			cancel()
			if !errors.Is(err, tt.want) || !body.closed {
				t.Errorf("timeout %v: error %v, closed %v; want %v, closed", tt.timeout, err, body.closed, tt.want)
			}
		}
		wantStats(t, api, politetest.Stats{Served: 2, Peak: 1})
	})
}

func TestBehindAServer(t *testing.T) {
	api := &politetest.API{Tokens: polite.PerHour(100)}
	server := httptest.NewServer(api)
	defer server.Close()
	for _, want := range []int{http.StatusOK, http.StatusTooManyRequests} {
		resp, err := server.Client().Post(server.URL, "application/json", strings.NewReader(chat100))
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		if resp.StatusCode != want || !json.Valid(body) {
			t.Errorf("got %s %s, want %d and JSON", resp.Status, body, want)
		}
	}
}
