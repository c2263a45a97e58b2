package polite_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/polite/polite"
)

// attach returns client, attached to tr, as a RoundTripper.
func attach(t *testing.T, tr *polite.Transport, client *retryablehttp.Client) http.RoundTripper {
	t.Helper()
	if err := tr.Attach(client); err != nil {
		t.Fatal(err)
	}
	return &retryablehttp.RoundTripper{Client: client}
}

func TestAttachedClientsRetries(t *testing.T) {
	untrusted := fmt.Errorf("middleware: %w", &tls.CertificateVerificationError{Err: errors.New("unknown authority")})
	once := []time.Duration{0}
	tests := []struct {
		name   string
		reply  reply
		want   []time.Duration
		status int // 0: an error
	}{
		{"a failure, by its own count and backoff", reply{status: 500}, []time.Duration{0, sec, 3 * sec}, 500},
		{"an attempt that timed out", reply{delay: time.Hour}, []time.Duration{0, 11 * sec, 23 * sec}, 0},
		{"a wait is sat out once", throttle("20"), []time.Duration{0, 20 * sec, 40 * sec}, 429},
		{"a 403 that is a throttle", reply{status: 403, header: []string{"Retry-After: 20"}}, []time.Duration{0, 20 * sec, 40 * sec}, 403},
		{"a wait of zero still backs off", throttle("0"), []time.Duration{0, sec, 3 * sec}, 429},
		{"a wait beyond the deadline", throttle("100"), once, 429},
		{"a wait beyond Pause.Max", throttle("86400"), once, 429},
		{"a wait that overflows", throttle("9223372037"), once, 429},
		{"a final verdict", reply{status: 429, body: `{"error":{"code":"insufficient_quota"}}`}, once, 429},
		{"an untrusted certificate", reply{err: untrusted}, once, 0},
	}
	for _, tt := range tests {
		bubble(t, tt.name, func(t *testing.T) {
			base := script(tt.reply)
			client := quietClient(base)
			client.RetryMax, client.ErrorHandler = 2, retryablehttp.PassthroughErrorHandler
			tr := newTransport(t, polite.Config{Base: reply{status: 418}, AttemptTimeout: 10 * sec, Adaptive: noLearning})

			if r := do(attach(t, tr, client), newRequest(within(t, 90*sec), "POST", hostA, nil)); r.status != tt.status {
				t.Errorf("status %d, error %v; want %d", r.status, r.err, tt.status)
			}
			wantTimes(t, base.times(""), tt.want...)
			wantIdle(t, tr)
		})
	}
}

func TestAttachedClientDoesNotRetryARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTransport(t, polite.Config{Base: reply{}, Rate: polite.PerHour(1), MaxWait: sec})
		rt := attach(t, tr, quietClient(reply{}))
		get(t.Context(), rt, hostA)
		wantRefusal(t, get(t.Context(), rt, hostA), polite.ErrWaitTooLong, 0)
	})
}

func TestAttachedClientKeepsItsPoolAndLeaksNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := &idleCloser{RoundTripper: reply{status: 500, body: "oops"}}
		tr := newTransport(t, polite.Config{Base: reply{}, Workers: 1})
		wantMention(t, get(t.Context(), attach(t, tr, quietClient(base)), hostA).err, "giving up")
		if n := base.calls.Load(); n != 0 {
			t.Errorf("the pool was emptied %d times", n)
		}
		wantIdle(t, tr)
	})
}

func TestAttachedClientKeepsItsPolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := script(reply{status: 409}, reply{status: 429})
		client := quietClient(base)
		client.CheckRetry = func(_ context.Context, resp *http.Response, _ error) (bool, error) {
			return resp.StatusCode == http.StatusConflict, nil
		}
		client.Backoff = func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 7 * sec }
		wantStatus(t, 429, get(t.Context(), attach(t, newTransport(t, polite.Config{Base: reply{}}), client), hostA))
		wantTimes(t, base.times(""), 0, 7*sec)
	})
}

func TestAttachLeavesASharedHTTPClientAlone(t *testing.T) {
	base := script(reply{})
	client := quietClient(base)
	shared := client.HTTPClient
	shared.Timeout = time.Hour
	attach(t, newTransport(t, polite.Config{Base: reply{}}), client)
	if shared.Transport != base || client.HTTPClient.Timeout != time.Hour {
		t.Errorf("the shared client is now %+v, and its copy %+v", shared, client.HTTPClient)
	}
}

func TestAttachGivesABareClientTheTransportsBase(t *testing.T) {
	url := serve(t, "real")
	rt := attach(t, newTransport(t, polite.Config{Base: reply{body: "base"}}), new(retryablehttp.Client))
	if r := get(t.Context(), rt, url); r.body != "base" {
		t.Errorf("got %+v", r)
	}
}

func TestAttachRefuses(t *testing.T) {
	tr := newTransport(t, polite.Config{Base: reply{}, Workers: 500, StrictPool: true})
	attached := quietClient(reply{})
	attach(t, tr, attached)

	wantMention(t, tr.Attach(nil), "NewClient")
	wantMention(t, tr.Attach(attached), "already")
	wantMention(t, tr.Attach(quietClient(tr)), "already")
	wantMention(t, tr.Attach(retryablehttp.NewClient()), "MaxIdleConnsPerHost", "500")
}
