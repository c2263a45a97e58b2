package polite_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	"github.com/jarcoal/httpmock"

	"github.com/polite/polite"
)

// quietClient is retryablehttp's own client, over base.
func quietClient(base http.RoundTripper) *retryablehttp.Client {
	c := retryablehttp.NewClient()
	c.Logger, c.HTTPClient.Transport = nil, base
	return c
}

// timed notes when each request reaches next.
func timed(next http.RoundTripper, times *[]time.Duration) httpmock.Responder {
	start := time.Now()
	return func(req *http.Request) (*http.Response, error) {
		*times = append(*times, time.Since(start))
		return next.RoundTrip(req)
	}
}

func TestRetriesSpendTheSharedBucket(t *testing.T) {
	type stack func(*testing.T, polite.Config) (retrying, other http.RoundTripper)
	for name, build := range map[string]stack{
		"our own": func(t *testing.T, c polite.Config) (_, _ http.RoundTripper) {
			tr := newTransport(t, c)
			return tr, tr
		},
		"an attached retryablehttp client's": func(t *testing.T, c polite.Config) (_, _ http.RoundTripper) {
			tr, client := newTransport(t, c), quietClient(c.Base)
			if err := tr.Attach(client); err != nil {
				t.Fatal(err)
			}
			return &retryablehttp.RoundTripper{Client: client}, tr
		},
		"those of a retryablehttp client on top": func(t *testing.T, c polite.Config) (_, _ http.RoundTripper) {
			c.Retry = noRetries
			tr := newTransport(t, c)
			return &retryablehttp.RoundTripper{Client: quietClient(tr)}, tr
		},
	} {
		bubble(t, name, func(t *testing.T) {
			var times []time.Duration
			fail, succeed := httpmock.NewStringResponder(500, "oops"), httpmock.NewStringResponder(200, "ok")
			mock := httpmock.NewMockTransport()
			mock.RegisterResponder("GET", hostA+"/flaky", fail.Then(fail).Then(succeed))
			mock.RegisterResponder("GET", hostB+"/sound", succeed)
			retrying, other := build(t, polite.Config{Base: roundTripFunc(timed(mock, &times)), Rate: polite.PerMinute(6)})

			wantStatus(t, 200, get(t.Context(), retrying, hostA+"/flaky"), get(t.Context(), other, hostB+"/sound"))
			wantTimes(t, times, 0, 10*sec, 20*sec, 30*sec)
		})
	}
}

// serve starts a loopback server that always says text.
func serve(t *testing.T, text string) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }))
	t.Cleanup(server.Close)
	return server.URL
}

func TestHTTPMockWorksBeforeOrAfterNew(t *testing.T) {
	url := serve(t, "real")
	before := newTransport(t, polite.Config{})
	httpmock.Activate()
	defer httpmock.DeactivateAndReset()
	after := newTransport(t, polite.Config{StrictPool: true})
	httpmock.RegisterResponder("GET", url, httpmock.NewStringResponder(200, "mock"))

	for _, want := range []string{"mock", "real"} {
		for name, tr := range map[string]*polite.Transport{"before": before, "after": after} {
			if r := get(t.Context(), tr, url); r.body != want {
				t.Errorf("made %s Activate: got %q, error %v; want %q", name, r.body, r.err, want)
			}
		}
		httpmock.Deactivate()
	}
}

func TestMocksHeadersAreNotWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := httpmock.NewStringResponse(429, strings.Repeat("x", 100<<10))
		shared.Header = http.Header{"Retry-After": {"1"}, "Content-Length": {"102400"}}
		want := shared.Header.Clone()
		mock := httpmock.NewMockTransport()
		mock.RegisterResponder("GET", hostA, httpmock.ResponderFromResponse(shared))

		tr := newTransport(t, polite.Config{Base: mock, Adaptive: noLearning})
		wantStatus(t, 429, gets(t.Context(), 4, tr, hostA, "X-Stainless-Retry-Count: 0")()...)
		if !reflect.DeepEqual(shared.Header, want) {
			t.Errorf("the mock's headers are now %v", shared.Header)
		}
		wantIdle(t, tr)
	})
}

func TestRequestIsUnchanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		req := newRequest(t.Context(), "PUT", "http://A.test:80/x?y=z", strings.NewReader("payload"), "Accept: */*")
		was := req.Clone(req.Context())
		tr := newTransport(t, polite.Config{Base: script(throttle("1"), reply{status: 500}, reply{}), AttemptTimeout: sec})
		if resp := open(t, tr, req); resp.Request != req {
			t.Error("the response names another request")
		}
		req.GetBody, was.GetBody = nil, nil // functions are never equal
		if !reflect.DeepEqual(req, was) || req.Body != was.Body {
			t.Errorf("the request is now %+v", req)
		}
	})
}

func TestRequestBodyIsClosedOnEveryPath(t *testing.T) {
	tests := []struct {
		name    string
		config  polite.Config
		timeout time.Duration
		want    error
	}{
		{"sent", polite.Config{}, time.Hour, nil},
		{"ended beforehand", polite.Config{}, -1, context.DeadlineExceeded},
		{"ended in the queue", polite.Config{Workers: 1}, sec, context.DeadlineExceeded},
		{"refused at once", polite.Config{Rate: polite.PerMinute(1)}, sec, polite.ErrWaitTooLong},
		{"refused in the end", polite.Config{Workers: 1, MaxWait: sec}, time.Hour, polite.ErrWaitTooLong},
		{"no room in the queue", polite.Config{Workers: 1, MaxQueue: 1}, time.Hour, polite.ErrQueueFull},
		{"too costly", polite.Config{Budgets: points(polite.PerSecond(1))}, time.Hour, polite.ErrTooCostly},
		{"timed out", polite.Config{AttemptTimeout: sec}, time.Hour, context.DeadlineExceeded},
	}
	for _, tt := range tests {
		bubble(t, tt.name, func(t *testing.T) {
			tt.config.Base = reply{delay: time.Minute}
			tr := newTransport(t, tt.config)
			ahead := gets(t.Context(), 2, tr, hostA)
			body := spyOn("payload")
			r := do(tr, newRequest(within(t, tt.timeout), "POST", hostA, body, "Cost: 2"))
			if n := body.closes.Load(); n != 1 || !errors.Is(r.err, tt.want) {
				t.Errorf("closed %d times, error %v; want once, and %v", n, r.err, tt.want)
			}
			ahead()
		})
	}

	t.Run("no URL", func(t *testing.T) {
		body := spyOn("payload")
		r := do(newTransport(t, polite.Config{Base: reply{}}), &http.Request{Body: body})
		if n := body.closes.Load(); n != 1 || r.err == nil {
			t.Errorf("closed %d times, error %v; want once, and an error", n, r.err)
		}
	})
}

func TestWrapSharesLimitsAndState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		own, other := script(reply{}), script(throttle("10"), reply{})
		tr := newTransport(t, polite.Config{Base: own, Rate: polite.PerSecond(1), Retry: noRetries, Adaptive: noLearning})
		wrapped := tr.Wrap(other)
		for _, rt := range []http.RoundTripper{tr, wrapped, tr, wrapped, tr.Wrap(nil)} {
			get(t.Context(), rt, hostA)
		}
		wantTimes(t, own.times(""), 0, 11*sec, 13*sec)
		wantTimes(t, other.times(""), sec, 12*sec)
	})
}

func TestWrappedInItself(t *testing.T) {
	for name, wrap := range map[string]func(*polite.Transport) http.RoundTripper{
		"directly":    func(tr *polite.Transport) http.RoundTripper { return tr.Wrap(tr) },
		"three times": func(tr *polite.Transport) http.RoundTripper { return tr.Wrap(tr.Wrap(tr.Wrap(tr))) },
		"through middleware": func(tr *polite.Transport) http.RoundTripper {
			return tr.Wrap(roundTripFunc(func(req *http.Request) (*http.Response, error) { return tr.RoundTrip(req.Clone(req.Context())) }))
		},
	} {
		bubble(t, name, func(t *testing.T) {
			base := script(reply{status: 500}, reply{})
			tr := newTransport(t, polite.Config{Base: base, Workers: 1, Rate: polite.PerSecond(1)})
			wantStatus(t, 200, gets(within(t, time.Minute), 2, wrap(tr), hostA)()...)
			wantTimes(t, base.times(""), 0, sec, 2*sec)
			wantIdle(t, tr)
		})
	}
}

func TestInstalledAsTheDefaultTransport(t *testing.T) {
	url := serve(t, "real")
	tr := newTransport(t, polite.Config{Workers: 1})
	defer func(was http.RoundTripper) { http.DefaultTransport = was }(http.DefaultTransport)
	http.DefaultTransport = tr

	if r := get(within(t, time.Minute), http.DefaultTransport, url); r.body != "real" || tr.Stats().Sent != 1 {
		t.Errorf("got %+v, in %d attempts", r, tr.Stats().Sent)
	}
	tr.CloseIdleConnections()
}

// The context that a base or a hook is handed may outlive its request, and must not be a free pass.
func TestContextOfAnEarlierAttemptStillPays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		base := newFake(func(_ int, req *http.Request) reply {
			ctx = req.Context()
			return reply{}
		})
		tr := newTransport(t, polite.Config{Base: base, Rate: polite.PerSecond(1)})
		for range 3 {
			get(ctx, tr, hostA)
		}
		wantTimes(t, base.times(""), 0, sec, 2*sec)
	})
}

func TestTwoTransportsStack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := script(reply{delay: sec})
		inner := newTransport(t, polite.Config{Base: base, Rate: polite.PerSecond(10)})
		outer := newTransport(t, polite.Config{Base: inner, Workers: 2})
		gets(t.Context(), 3, outer, hostA)()
		wantTimes(t, base.times(""), 0, 100*ms, sec)
	})
}

// An idleCloser counts the calls to CloseIdleConnections.
type idleCloser struct {
	http.RoundTripper
	calls atomic.Int32
}

func (c *idleCloser) CloseIdleConnections() { c.calls.Add(1) }

func TestOnlyTheCallerClosesIdleConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		own, other := &idleCloser{RoundTripper: reply{status: 500}}, &idleCloser{RoundTripper: reply{status: 500}}
		tr := newTransport(t, polite.Config{Base: own})
		for base, client := range map[*idleCloser]*http.Client{own: tr.Client(), other: {Transport: tr.Wrap(other)}} {
			get(t.Context(), client.Transport, hostA)
			client.CloseIdleConnections()
			if n := base.calls.Load(); n != 1 {
				t.Errorf("the base was told %d times, want once", n)
			}
		}
	})
}

func TestNoGoroutineWithNoRequestUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stalled, _ := io.Pipe()
		tr := newTransport(t, polite.Config{
			Base: script(reply{status: 429, stream: stalled}, reply{status: 500}, throttle("1"), reply{}),
			Rate: polite.PerSecond(10), Workers: 2, MaxWait: time.Hour, AttemptTimeout: time.Hour, BodyTimeout: time.Hour,
		})
		wantStatus(t, 200, gets(t.Context(), 20, tr, hostA)()...)
		synctest.Wait()

		stacks := make([]byte, 1<<20)
		for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
			if strings.Contains(stack, "synctest bubble") && !strings.Contains(stack, "testing.") && !strings.Contains(stack, "testing/") {
				t.Errorf("left behind: %s", stack)
			}
		}
	})
}
