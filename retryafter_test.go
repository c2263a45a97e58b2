package polite_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
)

func TestRetryAfterCases(t *testing.T) {
	data, err := os.ReadFile("internal/dialect/testdata/header-cases.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Name    string
		Now     time.Time
		Status  int
		Headers map[string][]string
		Want    struct {
			Throttled bool
			WaitMS    int `json:"wait_ms"`
		}
	}
	if err := json.Unmarshal(data, &cases); err != nil {
		t.Fatal(err)
	}
	ran := 0
	for _, c := range cases {
		first := reply{status: c.Status}
		for name, values := range c.Headers {
			for _, value := range values {
				first.header = append(first.header, name+": "+value)
			}
		}
		if !strings.Contains(strings.ToLower(strings.Join(first.header, "\n")), "retry-after") {
			continue
		}
		ran++
		bubble(t, c.Name, func(t *testing.T) {
			time.Sleep(time.Until(c.Now))
			base := script(first, reply{})
			tr := newTransport(t, polite.Config{Base: base, Retry: noRetries, Adaptive: noLearning, Pause: polite.Pause{Max: 24 * time.Hour}})
			wantStatus(t, c.Status, get(t.Context(), tr, hostA))

			next, wait := get(t.Context(), tr, hostA), time.Duration(c.Want.WaitMS)*ms
			switch {
			case !c.Want.Throttled:
				wantTimes(t, base.times(""), 0, 0)
			case wait > 24*time.Hour:
				wantRefusal(t, next, polite.ErrWaitTooLong, 0)
			default:
				wantTimes(t, base.times(""), 0, wait)
			}
		})
	}
	if ran < 17 {
		t.Errorf("only %d cases name a wait", ran)
	}
}

func TestUnreadableRetryAfterMeansAnOrdinaryBackoff(t *testing.T) {
	for _, value := range []string{"", "soon", "-1", "NaN", "Inf", "0x10", "Tue, 99 Mar 2026 12:00:00 GMT"} {
		bubble(t, value, func(t *testing.T) {
			tr := newTransport(t, polite.Config{Base: script(throttle(value), reply{}), Adaptive: noLearning})
			if r := get(t.Context(), tr, hostA); r.status != 200 || r.took < 250*ms || r.took > sec {
				t.Errorf("status %d after %v, want 200 after one backoff", r.status, r.took)
			}
		})
	}
}

func TestPauseHoldsTheQueueAndEndsThroughTheBucket(t *testing.T) {
	for _, status := range []int{429, 403, 503} {
		bubble(t, http.StatusText(status), func(t *testing.T) {
			base := script(reply{status: status, header: []string{"Retry-After: 5"}, delay: 50 * ms}, reply{})
			tr := newTransport(t, polite.Config{Base: base, Rate: polite.PerSecond(10)})
			wantStatus(t, 200, gets(t.Context(), 64, tr, hostA)()...)

			times := base.times("")
			wantTimes(t, times[:2], 0, 5050*ms)
			if most := busiest(times, 98*ms); most != 1 {
				t.Errorf("%d requests in a tenth of a second, want 1", most)
			}
		})
	}
}

func TestBucketDoesNotFillDuringAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := newFake(func(n int, _ *http.Request) reply {
			if n == 9 {
				return throttle("5")
			}
			return reply{}
		})
		tr := newTransport(t, polite.Config{Base: base, Rate: polite.Rate{N: 10, Per: sec, Burst: 10}, Adaptive: noLearning})
		wantStatus(t, 200, gets(t.Context(), 30, tr, hostA)()...)
		if most := busiest(base.times("")[10:], 98*ms); most > 2 {
			t.Errorf("%d requests left together after the pause", most)
		}
	})
}

func TestPauseEndsByARampWhereThereIsNoRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := script(throttle("5"), reply{delay: 100 * ms})
		tr := newTransport(t, polite.Config{Base: base, Retry: noRetries, Adaptive: noLearning})
		get(t.Context(), tr, hostA)
		waiting := gets(t.Context(), 64, tr, hostA)

		time.Sleep(5*sec + 50*ms)
		if n := base.count() - 1; n < 1 || n > 4 {
			t.Errorf("%d of 64 left when the pause ended, want a few", n)
		}
		wantStatus(t, 200, waiting()...)
		if took := time.Since(base.start); took > 6*sec {
			t.Errorf("a crowd that nobody refused was not through until %v", took)
		}
	})
}

func TestLaterAnswersNeverShortenAPause(t *testing.T) {
	tests := []struct {
		name  string
		later reply // comes one second into a pause of ten
		want  time.Duration
	}{
		{"a success", reply{}, 10 * sec},
		{"a fresh quota", reply{header: []string{"RateLimit-Remaining: 100", "RateLimit-Reset: 60"}}, 10 * sec},
		{"no wait", throttle("0"), 10 * sec},
		{"a shorter wait", throttle("2"), 10 * sec},
		{"a longer wait", throttle("20"), 21 * sec},
	}
	for _, tt := range tests {
		bubble(t, tt.name, func(t *testing.T) {
			tt.later.delay = sec
			base := script(tt.later, throttle("10"), reply{})
			tr := newTransport(t, polite.Config{Base: base, Retry: noRetries, Adaptive: noLearning})
			gets(t.Context(), 1, tr, hostA)
			get(t.Context(), tr, hostA)
			get(t.Context(), tr, hostA)
			wantTimes(t, base.times(""), 0, 0, tt.want)
		})
	}
}

// The throttled call's slot comes free, and its body may be slow, but its headers already name a wait.
func TestNobodyLeavesWhileAThrottleIsBeingRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stalled := throttle("10")
		stalled.stream, _ = io.Pipe()
		base := script(stalled, reply{})
		tr := newTransport(t, polite.Config{Base: base, Rate: polite.PerSecond(10)})
		wantStatus(t, 200, gets(t.Context(), 5, tr, hostA)()...)
		if second := base.times("")[1]; second < 10*sec {
			t.Errorf("a request left %v into a pause of 10s", second)
		}
	})
}

func TestPauseScope(t *testing.T) {
	type config = polite.Config
	var (
		rate        = polite.PerSecond(1000)
		budgets     = []polite.Budget{{Rate: rate}}
		all         = polite.Pause{Scope: polite.PauseAll}
		unavailable = reply{status: 503, header: []string{"Retry-After: 10"}}
		spent       = reply{status: 403, header: []string{"X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 10"}}
	)
	tests := []struct {
		name         string
		config       config
		first        reply
		aHeld, bHeld bool
	}{
		{"auto", config{}, throttle("10"), true, false},
		{"auto with shared workers", config{Workers: 8}, throttle("10"), true, false},
		{"auto with a host's rate", config{PerHost: polite.Limits{Rate: rate}}, throttle("10"), true, false},
		{"auto with a shared rate", config{Rate: rate}, throttle("10"), true, true},
		{"auto with a shared budget", config{Budgets: budgets}, throttle("10"), true, true},
		{"auto with a key", config{Rate: rate, Key: func(r *http.Request) string { return r.URL.Host }}, throttle("10"), true, false},
		{"all", config{Pause: all}, throttle("10"), true, true},
		{"all on a 403", config{Pause: all}, reply{status: 403, header: []string{"Retry-After: 10"}}, true, true},
		{"all on a 503", config{Pause: all}, unavailable, true, false},
		{"all on a spent quota", config{Pause: all}, spent, true, false},
		{"all beyond Max", config{Pause: all}, throttle("3600"), true, false},
		{"host", config{Rate: rate, Pause: polite.Pause{Scope: polite.PauseHost}}, throttle("10"), true, false},
		{"none", config{Rate: rate, Pause: polite.Pause{Scope: polite.PauseNone}}, throttle("10"), false, false},
		{"none on a spent quota", config{Pause: polite.Pause{Scope: polite.PauseNone}}, spent, false, false},
	}
	for _, tt := range tests {
		bubble(t, tt.name, func(t *testing.T) {
			tt.config.Base, tt.config.Retry, tt.config.Adaptive = script(tt.first, reply{}), noRetries, noLearning
			tr := newTransport(t, tt.config)
			get(t.Context(), tr, hostA)
			for url, want := range map[string]bool{hostA: tt.aHeld, hostB: tt.bHeld} {
				if r := get(within(t, sec), tr, url); (r.err != nil) != want {
					t.Errorf("%s: error %v, want held to be %v", url, r.err, want)
				}
			}
		})
	}
}

func TestPauseNoneStillDelaysTheRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := script(throttle("10"), reply{})
		tr := newTransport(t, polite.Config{Base: base, Pause: polite.Pause{Scope: polite.PauseNone}, Adaptive: noLearning})
		wantStatus(t, 200, get(t.Context(), tr, hostA))
		wantTimes(t, base.times(""), 0, 10*sec)
	})
}

func TestLongWaitIsNotSatOut(t *testing.T) {
	tests := []struct {
		name, retryAfter string
		max, deadline    time.Duration
		mention          string
	}{
		{"beyond the default", "121", 0, time.Hour, "Pause.Max is 2m"},
		{"beyond Pause.Max", "11", 10 * sec, time.Hour, "Pause.Max is 10s"},
		{"beyond the deadline", "60", 0, 30 * sec, "deadline"},
		{"overflowing a Duration", "9223372037000000", 0, time.Hour, "Pause.Max"},
		{"for centuries, with no Max", "9223372037", -1, time.Hour, "deadline"},
	}
	for _, tt := range tests {
		bubble(t, tt.name, func(t *testing.T) {
			first := throttle(tt.retryAfter)
			first.delay = sec
			base := script(first, reply{})
			tr := newTransport(t, polite.Config{Base: base, Workers: 1, Pause: polite.Pause{Max: tt.max}})
			ctx := within(t, tt.deadline)
			throttled, queued := gets(ctx, 1, tr, hostA), gets(ctx, 1, tr, hostA)

			if r := throttled()[0]; r.status != 429 || r.body != "slow down" || r.took != sec {
				t.Errorf("got %+v, want the 429 itself at once", r)
			}
			wantRefusal(t, queued()[0], polite.ErrWaitTooLong, sec)
			e := refusal(t, get(ctx, tr, hostA), polite.ErrWaitTooLong, 0)
			wantMention(t, e, "a.test", tt.mention)
			if e.Gate != polite.GatePause || errors.Is(e, context.DeadlineExceeded) != (tt.mention == "deadline") {
				t.Errorf("got %#v", e)
			}
			wantTimes(t, base.times(""), 0)
		})
	}
}

func TestWaitWithinPauseMaxIsSatOut(t *testing.T) {
	for retryAfter, limit := range map[string]time.Duration{"120": 0, "600": 10 * time.Minute, "86400": -1} {
		bubble(t, retryAfter, func(t *testing.T) {
			base := script(throttle(retryAfter), reply{})
			tr := newTransport(t, polite.Config{Base: base, Pause: polite.Pause{Max: limit}})
			wantStatus(t, 200, get(t.Context(), tr, hostA))
			wait, _ := time.ParseDuration(retryAfter + "s")
			wantTimes(t, base.times(""), 0, wait)
		})
	}
}

func TestWrongHeaderHeals(t *testing.T) {
	for name, wrong := range map[string]reply{
		"a wait":  throttle("86400"),
		"a quota": {status: 403, header: []string{"X-RateLimit-Limit: 60", "X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 86400"}},
	} {
		bubble(t, name, func(t *testing.T) {
			base := script(wrong, wrong, reply{status: 500}, reply{})
			tr := newTransport(t, polite.Config{Base: base, Retry: noRetries})
			for get(t.Context(), tr, hostA).status != 200 {
				if time.Sleep(10 * sec); time.Since(base.start) > 20*time.Minute {
					t.Fatalf("still held, after requests at %v", base.times(""))
				}
			}
			if times := base.times(""); len(times) != 4 || busiest(times, time.Minute) != 1 {
				t.Errorf("requests left at %v, want three probes, minutes apart", times)
			}
			wantStatus(t, 200, gets(within(t, time.Minute), 10, tr, hostA)()...)
		})
	}
}

func TestOnlyOneOfACrowdProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := script(throttle("86400"), reply{delay: sec})
		tr := newTransport(t, polite.Config{Base: base})
		get(t.Context(), tr, hostA)
		time.Sleep(10 * time.Minute)
		gets(t.Context(), 20, tr, hostA)()
		wantTimes(t, base.times(""), 0, 10*time.Minute)
	})
}

func TestLongPauseIsLoggedOnce(t *testing.T) {
	for retryAfter, want := range map[string]int{"1": 0, "30": 1} {
		bubble(t, retryAfter, func(t *testing.T) {
			var log logbook
			tr := newTransport(t, polite.Config{Logger: log.logger(), Base: newFake(func(n int, _ *http.Request) reply {
				if n >= 20 {
					return reply{}
				}
				r := throttle(retryAfter)
				r.delay = time.Duration(n+1) * 10 * ms
				return r
			})})
			wantStatus(t, 200, gets(t.Context(), 20, tr, hostA)()...)
			if got := log.warnings(); len(got) != want {
				t.Errorf("warnings %q, want %d", got, want)
			}
		})
	}
}
