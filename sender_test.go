package polite_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
)

// slowBody ends after d, or with its request's context as a real body does.
func slowBody(req *http.Request, d time.Duration) io.ReadCloser {
	r, w := io.Pipe()
	time.AfterFunc(d, func() { w.Close() })
	context.AfterFunc(req.Context(), func() { w.CloseWithError(req.Context().Err()) })
	return r
}

func TestTimeouts(t *testing.T) {
	tests := []struct {
		name          string
		config        polite.Config
		headers, body time.Duration // how long the server takes over each
		took          time.Duration
		blames        string
	}{
		{"late headers", polite.Config{AttemptTimeout: 2 * sec}, 3 * sec, 0, 2 * sec, "AttemptTimeout 2s"},
		{"a body is not an attempt", polite.Config{AttemptTimeout: 2 * sec}, sec, 9 * sec, 10 * sec, ""},
		{"a late body", polite.Config{BodyTimeout: 2 * sec}, sec, 9 * sec, 3 * sec, "BodyTimeout 2s"},
		{"headers are not a body", polite.Config{BodyTimeout: 2 * sec}, 9 * sec, sec, 10 * sec, ""},
		{"each has its own time", polite.Config{AttemptTimeout: 3 * sec, BodyTimeout: 3 * sec}, 2 * sec, 2 * sec, 4 * sec, ""},
	}
	for _, tt := range tests {
		bubble(t, tt.name, func(t *testing.T) {
			tt.config.Retry = noRetries
			tt.config.Base = newFake(func(_ int, req *http.Request) reply {
				return reply{delay: tt.headers, stream: slowBody(req, tt.headers+tt.body)}
			})
			tr := newTransport(t, tt.config)
			r := get(t.Context(), tr, hostA)
			if tt.blames != "" {
				e := refusal(t, r, context.DeadlineExceeded, tt.took)
				wantMention(t, e, "a.test", tt.blames)
				if !e.Timeout() {
					t.Error("Timeout is false")
				}
			} else if r.err != nil || r.took != tt.took {
				t.Errorf("error %v after %v, want success after %v", r.err, r.took, tt.took)
			}
			wantIdle(t, tr)
		})
	}
}

func TestAttemptTimeoutDoesNotCountTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTransport(t, polite.Config{Base: reply{delay: sec}, Workers: 1, Rate: polite.PerMinute(1), AttemptTimeout: 2 * sec, Retry: noRetries})
		wantStatus(t, 200, gets(t.Context(), 10, tr, hostA)()...)
	})
}

func TestBodyTimeoutFreesAForgottenSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := script(reply{body: "never read"})
		tr := newTransport(t, polite.Config{Base: base, Workers: 1, BodyTimeout: 5 * sec})
		open(t, tr, newRequest(t.Context(), "GET", hostA, nil))
		get(within(t, time.Minute), tr, hostA)
		wantTimes(t, base.times(""), 0, 5*sec)
	})
}

func TestCallersDeadlineIsNotBlamedOnATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := script(reply{delay: time.Hour})
		tr := newTransport(t, polite.Config{Base: base, AttemptTimeout: time.Minute})
		if err := get(within(t, sec), tr, hostA).err; err != context.DeadlineExceeded { //nolint:errorlint // the context's own error
			t.Errorf("error %v, want the context's", err)
		}
		wantTimes(t, base.times(""), 0)
	})
}

func TestBaseThatBreaksTheContract(t *testing.T) {
	tests := []struct {
		name     string
		delay    time.Duration
		response bool
		err      error
	}{
		{name: "neither response nor error"},
		{name: "both", response: true, err: io.ErrUnexpectedEOF},
		{name: "deaf to its context", delay: time.Minute, response: true},
	}
	for _, tt := range tests {
		bubble(t, tt.name, func(t *testing.T) {
			body := spyOn("unwanted")
			tr := newTransport(t, polite.Config{Retry: noRetries, AttemptTimeout: sec, Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
				if time.Sleep(tt.delay); !tt.response {
					return nil, tt.err
				}
				return &http.Response{StatusCode: http.StatusOK, Body: body}, tt.err
			})})
			resp, err := tr.RoundTrip(newRequest(t.Context(), "GET", hostA, nil))
			if resp != nil || err == nil || tt.err != nil && !errors.Is(err, tt.err) {
				t.Errorf("got %v and %v, want an error alone", resp, err)
			}
			if n := body.closes.Load(); tt.response && n != 1 {
				t.Errorf("the body was closed %d times", n)
			}
			wantIdle(t, tr)
		})
	}
}
