package polite_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/politetest"
)

// A fixedWindow is a quota that is restored all at once, and reported as GitHub's are.
type fixedWindow struct {
	resource string
	limit    int
	span     time.Duration

	mu            sync.Mutex
	end           time.Time
	used, refused int
}

func (w *fixedWindow) answer(int, *http.Request) reply {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now := time.Now(); !now.Before(w.end) {
		w.end, w.used = now.Truncate(w.span).Add(w.span), 0
	}
	r := reply{delay: 200 * ms}
	if w.used < w.limit {
		w.used++
	} else {
		w.refused++
		r.status = http.StatusForbidden
	}
	r.header = []string{
		fmt.Sprint("X-RateLimit-Limit: ", w.limit), fmt.Sprint("X-RateLimit-Remaining: ", w.limit-w.used),
		fmt.Sprint("X-RateLimit-Reset: ", w.end.Unix()), "X-RateLimit-Resource: " + w.resource,
	}
	return r
}

// remaining is a success with so much left of a window that ends in a minute.
func remaining(n int, delay time.Duration) reply {
	return reply{delay: delay, header: []string{
		"X-RateLimit-Limit: 100", fmt.Sprint("X-RateLimit-Remaining: ", n), fmt.Sprint("X-RateLimit-Reset: ", time.Now().Add(time.Minute).Unix()),
	}}
}

func TestWindowIsNeverOverdrawn(t *testing.T) {
	for _, limit := range []int{10, 100} {
		bubble(t, fmt.Sprint(limit, " a minute"), func(t *testing.T) {
			window := &fixedWindow{resource: "core", limit: limit, span: time.Minute}
			base := newFake(window.answer)
			tr := newTransport(t, polite.Config{Base: base})
			get(t.Context(), tr, hostA)
			wantStatus(t, 200, gets(t.Context(), 5*limit-1, tr, hostA)()...)
			if took := time.Since(base.start); window.refused > 0 || took > 4*time.Minute+5*sec {
				t.Errorf("%d refused, in %v; want none, and to finish early in the fifth window", window.refused, took)
			}
		})
	}
}

func TestSmallJobUnderALargeQuotaIsNotSlowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := newFake((&fixedWindow{resource: "core", limit: 5000, span: time.Hour}).answer)
		wantStatus(t, 200, gets(t.Context(), 1000, newTransport(t, polite.Config{Base: base, Workers: 50}), hostA)()...)
		if took := time.Since(base.start); took != 20*200*ms {
			t.Errorf("20 rounds of 200ms took %v", took)
		}
	})
}

func TestRequestsInFlightCountAgainstAQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := script(remaining(3, 0), remaining(0, sec), remaining(0, sec), remaining(0, sec), reply{})
		tr := newTransport(t, polite.Config{Base: base})
		get(t.Context(), tr, hostA)
		gets(t.Context(), 4, tr, hostA)()
		wantTimes(t, base.times(""), 0, 0, 0, 0, time.Minute)
	})
}

func TestStaleAnswerNeverRaisesWhatRemains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := script(remaining(50, 5*sec), remaining(0, sec), reply{})
		tr := newTransport(t, polite.Config{Base: base})
		stale := gets(t.Context(), 1, tr, hostA)
		get(t.Context(), tr, hostA)
		get(t.Context(), tr, hostA)
		stale()
		wantTimes(t, base.times(""), 0, 0, time.Minute)
	})
}

func TestBucketsResetIsNotAWait(t *testing.T) {
	for _, status := range []int{200, 429} {
		bubble(t, fmt.Sprint(status), func(t *testing.T) {
			empty := reply{status: status, header: []string{
				"X-Ratelimit-Limit-Requests: 30", "X-Ratelimit-Remaining-Requests: 0", "X-Ratelimit-Reset-Requests: 1m0s",
			}}
			base := script(empty, reply{})
			tr := newTransport(t, polite.Config{Base: base})
			get(t.Context(), tr, hostA)
			get(t.Context(), tr, hostA)
			wantTimes(t, base.times("")[:2], 0, 2*sec)
		})
	}
}

func TestBucketIsFollowedWithNoConfiguration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &politetest.API{Rate: polite.Rate{N: 100, Per: 10 * sec, Burst: 100}, QuotaHeaders: true, Latency: 300 * ms}
		start := time.Now()
		wantStatus(t, 200, gets(t.Context(), 700, newTransport(t, polite.Config{Base: api}), hostA)()...)
		if s, took := api.Stats(), time.Since(start); s.Rejected > 0 || took > 66*sec {
			t.Errorf("%d rejected, in %v; want none, in about a minute", s.Rejected, took)
		}
	})
}

func TestSpentSearchDoesNotHoldCore(t *testing.T) {
	for name, usedElsewhere := range map[string]int{"spent by us": 0, "spent by another": 30} {
		bubble(t, name, func(t *testing.T) {
			search := &fixedWindow{resource: "search", limit: 30, span: time.Minute, used: usedElsewhere, end: time.Now().Add(time.Minute)}
			core := &fixedWindow{resource: "core", limit: 5000, span: time.Hour}
			base := newFake(func(n int, req *http.Request) reply {
				if strings.HasPrefix(req.URL.Path, "/search/") {
					return search.answer(n, req)
				}
				return core.answer(n, req)
			})
			tr := newTransport(t, polite.Config{Base: base, Workers: 8})
			searches := gets(t.Context(), 50, tr, hostA+"/search/code")
			time.Sleep(10 * sec)

			for _, r := range gets(t.Context(), 80, tr, hostA+"/repos/golang/go")() {
				if r.status != 200 || r.took > 2*sec {
					t.Fatalf("core: status %d after %v, error %v; want 200 within ten rounds", r.status, r.took, r.err)
				}
			}
			wantStatus(t, 200, searches()...)
			if want := min(usedElsewhere, 8); search.refused != want {
				t.Errorf("%d searches were refused, want %d", search.refused, want)
			}
		})
	}
}

func TestQuotaSpentForLongIsRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		window := &fixedWindow{resource: "core", limit: 3, span: time.Hour}
		tr := newTransport(t, polite.Config{Base: newFake(window.answer), Workers: 1})
		first := gets(t.Context(), 3, tr, hostA)
		e := refusal(t, get(t.Context(), tr, hostA), polite.ErrWaitTooLong, 3*200*ms)
		if e.Gate != polite.GateQuota || e.Wait.Round(time.Minute) != time.Hour {
			t.Errorf("got %v, want an hour at the quota gate", e)
		}
		wantStatus(t, 200, first()...)
	})
}

func TestVerdictsFromTheBody(t *testing.T) {
	const (
		final     = -1
		noCredit  = `{"error":{"code":"insufficient_quota"}}`
		tooLarge  = `{"error":{"code":"rate_limit_exceeded","message":"Request too large for m on tokens per min (TPM): Limit 30000, Requested 31538."}}`
		secondary = `{"documentation_url":"https://docs.github.com/rest/rate-limits#about-secondary-rate-limits"}`
		delay     = `{"error":{"details":[{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"45.8s"}]}}`
	)
	tests := []struct {
		name  string
		first reply
		wait  time.Duration
	}{
		{"billing", reply{status: 429, body: noCredit}, final},
		{"billing, with a wait", reply{status: 429, body: noCredit, header: []string{"Retry-After: 30"}}, final},
		{"billing, with a spent quota", reply{status: 429, body: noCredit, header: remaining(0, 0).header}, final},
		{"a request above the limit", reply{status: 429, body: tooLarge}, final},
		{"a permission error", reply{status: 403, body: `{"message":"You may not read the secondary rate limit settings."}`}, final},
		{"loose wording", reply{status: 429, body: `{"message":"insufficient_quota"}`, header: []string{"Retry-After: 3"}}, 3 * sec},
		{"a secondary limit", reply{status: 403, body: secondary}, time.Minute},
		{"a secondary limit, with a wait", reply{status: 403, body: secondary, header: []string{"Retry-After: 5"}}, 5 * sec},
		{"retryDelay", reply{status: 429, body: delay}, 45800 * ms},
	}
	for _, tt := range tests {
		bubble(t, tt.name, func(t *testing.T) {
			base := script(tt.first, reply{})
			tr := newTransport(t, polite.Config{Base: base, Adaptive: noLearning})
			first, second := gets(t.Context(), 1, tr, hostA), gets(t.Context(), 1, tr, hostA)
			wantStatus(t, 200, second()...)
			if r := first()[0]; tt.wait != final {
				wantTimes(t, base.times(""), 0, tt.wait, tt.wait)
			} else if wantTimes(t, base.times(""), 0, 0); r.status != tt.first.status || r.body != tt.first.body {
				t.Errorf("got %+v, want the response itself", r)
			}
		})
	}
}

func TestStalledErrorBodyCannotHangAndStaysReadable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const head, tail = `{"error":`, `"late"}`
		r, w := io.Pipe()
		go func() {
			fmt.Fprint(w, head)
			time.Sleep(time.Hour)
			fmt.Fprint(w, tail)
			w.Close()
		}()
		tr, start := newTransport(t, polite.Config{Base: reply{status: 403, stream: r}}), time.Now()
		resp := open(t, tr, newRequest(t.Context(), "GET", hostA, nil))
		if took := time.Since(start); took > sec {
			t.Errorf("the headers were held back for %v", took)
		}
		if body, err := io.ReadAll(resp.Body); string(body) != head+tail || err != nil {
			t.Errorf("read %q, error %v", body, err)
		}
		wantIdle(t, tr)
	})
}

func TestClassifySeesTheStartOfErrorsOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		long := throttle("7")
		long.body = strings.Repeat("0123456789", 10_000)
		var seen []polite.Verdict
		tr := newTransport(t, polite.Config{
			Base: script(reply{}, reply{status: 302}, long), Retry: noRetries,
			Classify: func(_ *http.Response, body []byte, builtin polite.Verdict) polite.Verdict {
				if string(body) != long.body[:4<<10] {
					t.Errorf("Classify got %d bytes, want the first 4 KiB", len(body))
				}
				seen = append(seen, builtin)
				return builtin
			},
		})
		get(t.Context(), tr, hostA)
		get(t.Context(), tr, hostA)
		if r := get(t.Context(), tr, hostA); r.body != long.body {
			t.Errorf("the caller got %d bytes of %d", len(r.body), len(long.body))
		}
		if want := (polite.Verdict{Throttled: true, Wait: 7 * sec}); len(seen) != 1 || seen[0] != want {
			t.Errorf("Classify saw %v, want only %v", seen, want)
		}
	})
}

func TestClassifyOverrides(t *testing.T) {
	spent := reply{status: 429, header: []string{"X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 30"}}
	tests := []struct {
		name    string
		first   reply
		verdict polite.Verdict
		want    []time.Duration // a POST, any retry of it, and another call
	}{
		{"a 400 is a throttle", reply{status: 400}, polite.Verdict{Throttled: true, Wait: 9 * sec}, []time.Duration{0, 9 * sec, 9 * sec}},
		{"a shorter wait", throttle("60"), polite.Verdict{Throttled: true, Wait: 2 * sec}, []time.Duration{0, 2 * sec, 2 * sec}},
		{"a longer wait than the quota's", spent, polite.Verdict{Throttled: true, Wait: 90 * sec}, []time.Duration{0, 90 * sec, 90 * sec}},
		{"no throttle", throttle("60"), polite.Verdict{}, []time.Duration{0, 0}},
		{"final", throttle("60"), polite.Verdict{Throttled: true, Final: true, Wait: time.Minute}, []time.Duration{0, 0}},
		{"not final", reply{status: 429, body: `{"error":{"code":"insufficient_quota"}}`}, polite.Verdict{Throttled: true, Wait: sec}, []time.Duration{0, sec, sec}},
	}
	for _, tt := range tests {
		bubble(t, tt.name, func(t *testing.T) {
			base := script(tt.first, reply{})
			tr := newTransport(t, polite.Config{
				Base: base, Adaptive: noLearning,
				Classify: func(*http.Response, []byte, polite.Verdict) polite.Verdict { return tt.verdict },
			})
			post := crowd(1, func(int) result { return do(tr, newRequest(t.Context(), "POST", hostA, nil)) })
			synctest.Wait()
			get(t.Context(), tr, hostA)
			post()
			wantTimes(t, base.times(""), tt.want...)
		})
	}
}
