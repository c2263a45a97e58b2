package polite_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/polite/polite"
)

var (
	errNoConnection = &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	errReset        = &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET}
)

func alwaysRetry(context.Context, *http.Response, error) (bool, error) { return true, nil }

func TestWhatIsRetried(t *testing.T) {
	untrusted := &tls.CertificateVerificationError{Err: errors.New("unknown authority")}
	tests := []struct {
		name      string
		reply     reply
		get, post int // attempts
	}{
		{"200", reply{}, 1, 1},
		{"302", reply{status: 302}, 1, 1},
		{"400", reply{status: 400}, 1, 1},
		{"403", reply{status: 403}, 1, 1},
		{"501", reply{status: 501}, 1, 1},
		{"500", reply{status: 500}, 4, 1},
		{"bare 503", reply{status: 503}, 4, 1},
		{"bare 429", reply{status: 429}, 4, 4},
		{"403 with a wait", reply{status: 403, header: []string{"Retry-After: 1"}}, 4, 4},
		{"503 with a wait", reply{status: 503, header: []string{"Retry-After: 1"}}, 4, 4},
		{"500 with a wait", reply{status: 500, header: []string{"Retry-After: 1"}}, 4, 1},
		{"no connection", reply{err: errNoConnection}, 4, 4},
		{"no address", reply{err: &net.DNSError{Err: "server misbehaving", IsTemporary: true}}, 4, 4},
		{"reset", reply{err: errReset}, 4, 1},
		{"EOF", reply{err: io.EOF}, 4, 1},
		{"timeout", reply{delay: time.Hour}, 4, 1},
		{"untrusted", reply{err: untrusted}, 1, 1},
		{"untrusted, wrapped", reply{err: fmt.Errorf("middleware: %w", untrusted)}, 1, 1},
	}
	for _, tt := range tests {
		for method, want := range map[string]int{"GET": tt.get, "POST": tt.post} {
			bubble(t, tt.name+"/"+method, func(t *testing.T) {
				base := script(tt.reply)
				tr := newTransport(t, polite.Config{Base: base, AttemptTimeout: time.Minute})
				// retryablehttp's policy would take the query for the text of an error.
				r := do(tr, newRequest(t.Context(), method, hostA+"/?q=invalid header", strings.NewReader("x")))
				if base.count() != want {
					t.Errorf("%d attempts, want %d", base.count(), want)
				}
				if tt.reply.delay == 0 && r.err != tt.reply.err { //nolint:errorlint // the base's own error
					t.Errorf("error %v, want %v", r.err, tt.reply.err)
				}
				wantIdle(t, tr)
			})
		}
	}
}

func TestNothingIsSentTwiceUnsafely(t *testing.T) {
	tests := []struct {
		name, method string
		header       []string
		marked       bool
		want         int
	}{
		{name: "HEAD", method: "HEAD", want: 2},
		{name: "OPTIONS", method: "OPTIONS", want: 2},
		{name: "PUT", method: "PUT", want: 2},
		{name: "DELETE", method: "DELETE", want: 2},
		{name: "POST", method: "POST", want: 1},
		{name: "PATCH", method: "PATCH", want: 1},
		{name: "an unknown method", method: "LOCK", want: 1},
		{name: "Idempotency-Key", method: "POST", header: []string{"Idempotency-Key: 1"}, want: 2},
		{name: "X-Idempotency-Key", method: "PATCH", header: []string{"X-Idempotency-Key: 1"}, want: 2},
		{name: "WithIdempotent", method: "POST", marked: true, want: 2},
	}
	for _, tt := range tests {
		bubble(t, tt.name, func(t *testing.T) {
			ctx := t.Context()
			if tt.marked {
				ctx = polite.WithWeight(polite.WithPriority(polite.WithIdempotent(ctx), 1), 1)
			}
			base := script(reply{status: 500})
			tr := newTransport(t, polite.Config{Base: base, Retry: polite.Retry{Attempts: 2, Check: alwaysRetry}})
			wantStatus(t, 500, do(tr, newRequest(ctx, tt.method, hostA, nil, tt.header...)))
			if base.count() != tt.want {
				t.Errorf("%d attempts, want %d", base.count(), tt.want)
			}
		})
	}
}

func TestThrottleDoesNotExcuseALaterFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTransport(t, polite.Config{Base: script(throttle("1"), reply{status: 500}, reply{})})
		wantStatus(t, 500, do(tr, newRequest(t.Context(), "POST", hostA, nil)))
	})
}

func TestBodyIsReplayedThroughGetBody(t *testing.T) {
	bubble(t, "with it", func(t *testing.T) {
		bodies := []*spyBody{spyOn("payload")}
		req := newRequest(t.Context(), "POST", hostA, bodies[0])
		req.GetBody = func() (io.ReadCloser, error) {
			bodies = append(bodies, spyOn("payload"))
			return bodies[len(bodies)-1], nil
		}
		var sent []string
		do(newTransport(t, polite.Config{Base: newFake(func(_ int, req *http.Request) reply {
			body, _ := io.ReadAll(req.Body)
			sent = append(sent, string(body))
			return throttle("1")
		})}), req)

		if !slices.Equal(sent, slices.Repeat([]string{"payload"}, 4)) {
			t.Errorf("sent %q, want the payload four times", sent)
		}
		for i, b := range bodies {
			if n := b.closes.Load(); n != 1 {
				t.Errorf("body %d was closed %d times", i, n)
			}
		}
	})

	bubble(t, "without it", func(t *testing.T) {
		stream := strings.NewReader("payload")
		base := script(throttle("1"), reply{})
		wantStatus(t, 429, do(newTransport(t, polite.Config{Base: base}), newRequest(t.Context(), "PUT", hostA, io.NopCloser(stream))))
		if stream.Len() != len("payload") {
			t.Error("the body was read above the base")
		}
	})

	bubble(t, "when it fails", func(t *testing.T) {
		req := newRequest(t.Context(), "PUT", hostA, strings.NewReader("payload"))
		req.GetBody = func() (io.ReadCloser, error) { return nil, errors.New("the file is gone") }
		tr := newTransport(t, polite.Config{Base: script(throttle("1"), reply{})})
		if r := do(tr, req); r.status != 429 || r.body != "slow down" {
			t.Errorf("got %+v, want the 429", r)
		}
		wantIdle(t, tr)
	})
}

func TestCallerGetsTheLastResponseWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		long := strings.Repeat("x", 1<<20)
		discarded := spyOn("first")
		tr := newTransport(t, polite.Config{
			Base:  script(reply{status: 500, stream: discarded}, reply{status: 502, body: long}),
			Retry: polite.Retry{Attempts: 2},
		})
		if r := get(t.Context(), tr, hostA); r.status != 502 || r.body != long {
			t.Errorf("status %d, %d bytes, error %v; want the 502, whole", r.status, len(r.body), r.err)
		}
		if rest, _ := io.ReadAll(discarded); len(rest) > 0 || discarded.closes.Load() != 1 {
			t.Error("the discarded body was not drained and closed")
		}
	})
}

func TestRefusedRetryReturnsTheAttemptBefore(t *testing.T) {
	config := func(first reply) polite.Config {
		return polite.Config{Base: script(first, reply{}), Rate: polite.PerHour(1), MaxWait: time.Minute}
	}
	for size, kept := range map[int]int{0: 0, 100: 100, 64 << 10: 64 << 10, 1 << 20: 64 << 10} {
		bubble(t, fmt.Sprint(size, " bytes"), func(t *testing.T) {
			tr := newTransport(t, config(reply{status: 500, header: []string{"X-Request-Id: 7"}, body: strings.Repeat("x", size)}))
			r := get(t.Context(), tr, hostA)
			if r.err != nil || r.status != 500 || r.header.Get("X-Request-Id") != "7" || len(r.body) != kept {
				t.Errorf("status %d, %v, %d bytes, error %v; want the 500 with %d", r.status, r.header, len(r.body), r.err, kept)
			}
			wantIdle(t, tr)
		})
	}
	bubble(t, "an error", func(t *testing.T) {
		err := get(t.Context(), newTransport(t, config(reply{err: errNoConnection})), hostA).err
		if !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("error %v hides why the first attempt failed", err)
		}
	})
}

func TestDeadlineDuringARetryKeepsTheResponse(t *testing.T) {
	bubble(t, "in the backoff", func(t *testing.T) {
		tr := newTransport(t, polite.Config{Base: script(reply{status: 500, body: "oops"}, reply{})})
		if r := get(within(t, 100*ms), tr, hostA); r.status != 500 || r.body != "oops" || r.took != 0 {
			t.Errorf("got %+v, want the 500 at once", r)
		}
	})
	bubble(t, "in the queue", func(t *testing.T) {
		tr := newTransport(t, polite.Config{Base: script(reply{status: 500, body: "oops"}, reply{}), Rate: polite.PerMinute(1)})
		if r := get(within(t, 10*sec), tr, hostA); r.status != 500 || r.body != "oops" || r.took > sec {
			t.Errorf("got %+v, want the 500 after one backoff", r)
		}
	})
}

func TestStalledBodyDoesNotHoldUpARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stalled, _ := io.Pipe()
		tr := newTransport(t, polite.Config{Base: script(reply{status: 500, stream: stalled}, reply{}), Workers: 1})
		if r := get(t.Context(), tr, hostA); r.status != 200 || r.took > 5*sec {
			t.Errorf("got %+v, want 200 within seconds", r)
		}
	})
}

func TestBackoffGrowsWithJitterInsideItsBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const least, most = sec, 10 * sec
		base := script(reply{status: 500})
		tr := newTransport(t, polite.Config{Base: base, Adaptive: noLearning, Retry: polite.Retry{Attempts: 8, WaitMin: least, WaitMax: most}})
		crowd(20, func(i int) result { return get(t.Context(), tr, fmt.Sprintf("%s/%d/", hostA, i)) })()

		for n := range 7 {
			var waits []time.Duration
			for i := range 20 {
				times := base.times(fmt.Sprintf("%s/%d/", hostA, i))
				waits = append(waits, times[n+1]-times[n])
			}
			nominal := min(least<<n, most)
			if low, high := slices.Min(waits), slices.Max(waits); low == high || low < max(least, nominal/2) || high > min(most, 2*nominal) {
				t.Errorf("backoff %d is from %v to %v, want a spread around %v", n+1, low, high, nominal)
			}
		}
	})
}

func TestBackoffHoldsNothingAndEndsWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := script(reply{status: 500}, reply{})
		tr := newTransport(t, polite.Config{Base: base, Workers: 1, Retry: polite.Retry{WaitMin: time.Minute}})
		ctx, cancel := context.WithCancel(t.Context())
		backingOff := gets(ctx, 1, tr, hostA)
		get(t.Context(), tr, hostA)

		time.Sleep(sec)
		cancel()
		if r := backingOff()[0]; !errors.Is(r.err, context.Canceled) || r.took != sec {
			t.Errorf("got %+v, want the context's error at once", r)
		}
		wantTimes(t, base.times(""), 0, 0)
	})
}

func TestCustomPolicy(t *testing.T) {
	bubble(t, "Check and Backoff", func(t *testing.T) {
		base := script(reply{status: 202}, reply{status: 409}, reply{status: 500})
		tr := newTransport(t, polite.Config{Base: base, Retry: polite.Retry{
			Check:   func(_ context.Context, resp *http.Response, _ error) (bool, error) { return resp.StatusCode < 500, nil },
			Backoff: func(_, _ time.Duration, n int, _ *http.Response) time.Duration { return time.Duration(n+1) * sec },
		}})
		wantStatus(t, 500, get(t.Context(), tr, hostA))
		wantTimes(t, base.times(""), 0, sec, 3*sec)
	})

	bubble(t, "Check's error does not replace a response", func(t *testing.T) {
		tr := newTransport(t, polite.Config{Base: reply{status: 500}, Retry: polite.Retry{Check: retryablehttp.ErrorPropagatedRetryPolicy}})
		wantStatus(t, 500, get(t.Context(), tr, hostA))
	})

	bubble(t, "Backoff cannot cut a pause short", func(t *testing.T) {
		base := script(throttle("10"), reply{})
		get(t.Context(), newTransport(t, polite.Config{Base: base, Retry: polite.Retry{
			Backoff: func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return -1 },
		}}), hostA)
		wantTimes(t, base.times(""), 0, 10*sec)
	})
}

func TestSDKIsToldNotToRetryWhatWasGivenUp(t *testing.T) {
	const sdk = "X-Stainless-Retry-Count: 0"
	tests := []struct {
		name, method string
		header       []string
		want         string
	}{
		{"out of attempts", "GET", []string{sdk}, "false"},
		{"not ours to retry", "POST", []string{sdk}, ""},
		{"no SDK", "GET", nil, ""},
	}
	for _, tt := range tests {
		bubble(t, tt.name, func(t *testing.T) {
			tr := newTransport(t, polite.Config{Base: reply{status: 500}})
			r := do(tr, newRequest(t.Context(), tt.method, hostA, nil, tt.header...))
			if got := r.header.Get("X-Should-Retry"); got != tt.want {
				t.Errorf("X-Should-Retry is %q, want %q", got, tt.want)
			}
		})
	}
}
