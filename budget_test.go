package polite_test

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/llm"
	"github.com/polite/polite/politetest"
)

func costing(n int) func(*http.Request) int { return func(*http.Request) int { return n } }

// points is a budget in which a request costs what its Cost header says.
func points(rate polite.Rate) []polite.Budget {
	return []polite.Budget{{Name: "points", Rate: rate, Cost: func(req *http.Request) int {
		cost, _ := strconv.Atoi(req.Header.Get("Cost"))
		return cost
	}}}
}

// bothScopes runs a test with limits that are shared, and again with them for each host.
func bothScopes(t *testing.T, name string, l polite.Limits, f func(*testing.T, polite.Config)) {
	t.Helper()
	bubble(t, name+"/shared", func(t *testing.T) {
		f(t, polite.Config{Workers: l.Workers, Rate: l.Rate, Budgets: l.Budgets, MaxQueue: l.MaxQueue})
	})
	bubble(t, name+"/per host", func(t *testing.T) { f(t, polite.Config{PerHost: l}) })
}

func TestBudgetPacesByCost(t *testing.T) {
	tests := []struct {
		name  string
		rate  polite.Rate
		costs []int
		want  []time.Duration
	}{
		{"each waits out the one before", polite.PerSecond(100), []int{10, 50, 20, 1}, []time.Duration{0, 100 * ms, 600 * ms, 800 * ms}},
		{"the whole limit", polite.PerSecond(100), []int{100, 100, 1}, []time.Duration{0, sec, 2 * sec}},
		{"free requests", polite.PerSecond(100), []int{100, 0, -50, 1}, []time.Duration{0, 0, 0, sec}},
		{"a burst", polite.Rate{N: 100, Per: time.Hour, Burst: 100}, []int{60, 40, 1}, []time.Duration{0, 0, time.Hour}},
	}
	for _, tt := range tests {
		bothScopes(t, tt.name, polite.Limits{Budgets: points(tt.rate)}, func(t *testing.T, c polite.Config) {
			base := script(reply{})
			c.Base = base
			tr := newTransport(t, c)
			for _, cost := range tt.costs {
				get(t.Context(), tr, hostA, fmt.Sprint("Cost: ", cost))
			}
			wantTimes(t, base.times(""), tt.want...)
		})
	}
}

func TestNothingIsSpentWhileABudgetIsAwaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := script(reply{})
		twoAnHour := polite.Rate{N: 2, Per: time.Hour, Burst: 2}
		tr := newTransport(t, polite.Config{
			Base: base, Rate: twoAnHour, Workers: 1,
			Budgets: append([]polite.Budget{{Name: "calls", Rate: twoAnHour}}, points(polite.PerMinute(100))...),
		})
		get(t.Context(), tr, hostA, "Cost: 100")
		ctx, cancel := context.WithCancel(t.Context())
		dear := gets(ctx, 1, tr, hostA, "Cost: 100")

		// The slot, the last token and the last call are all still there.
		time.Sleep(sec)
		get(polite.WithPriority(t.Context(), 1), tr, hostA)
		wantTimes(t, base.times(""), 0, sec)
		cancel()
		dear()
	})
}

func TestSettle(t *testing.T) {
	tests := []struct {
		name   string
		used   []int // the reports of a request estimated at 50, where 10 take a second
		refund bool
		want   time.Duration // until the next may leave
	}{
		{"no report", nil, true, 5 * sec},
		{"a right estimate", []int{50}, true, 5 * sec},
		{"an overrun is debt", []int{80}, false, 8 * sec},
		{"even above the limit", []int{250}, false, 25 * sec},
		{"only the first report counts", []int{80, 80, 10}, true, 8 * sec},
		{"even if it changed nothing", []int{50, 80}, true, 5 * sec},
		{"no refund unless asked for", []int{20}, false, 5 * sec},
		{"a refund", []int{20}, true, 2 * sec},
		{"nonsense", []int{-1000}, true, 5 * sec},
	}
	for _, tt := range tests {
		budget := polite.Budget{Rate: polite.Rate{N: 100, Per: 10 * sec}, Cost: costing(50), Refund: tt.refund}
		budget.Settle = func(_ *http.Response, used func(int)) {
			time.AfterFunc(sec, func() { // by when the next is waiting
				for _, n := range tt.used {
					used(n)
				}
			})
		}
		bothScopes(t, tt.name, polite.Limits{Budgets: []polite.Budget{budget}}, func(t *testing.T, c polite.Config) {
			base := script(reply{})
			c.Base = base
			gets(t.Context(), 2, newTransport(t, c), hostA)()
			wantTimes(t, base.times(""), 0, tt.want)
		})
	}
}

func TestLateRefundMakesNoCapacity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports []func(int)
		base := script(reply{})
		tr := newTransport(t, polite.Config{Base: base, Budgets: []polite.Budget{{
			Rate: polite.PerSecond(100), Cost: costing(20), Refund: true,
			Settle: func(_ *http.Response, used func(int)) { reports = append(reports, used) },
		}}})
		get(t.Context(), tr, hostA)
		time.Sleep(time.Minute)
		get(t.Context(), tr, hostA)
		reports[0](0) // what the first overpaid was earned back long ago
		get(t.Context(), tr, hostA)
		wantTimes(t, base.times(""), 0, time.Minute, time.Minute+200*ms)
	})
}

func TestCostAboveTheLimitIsRefusedAtOnce(t *testing.T) {
	bothScopes(t, "30000 a minute", polite.Limits{Budgets: points(polite.PerMinute(30000))}, func(t *testing.T, c polite.Config) {
		base := script(reply{})
		c.Base = base
		tr := newTransport(t, c)
		ahead := gets(t.Context(), 2, tr, hostA, "Cost: 30000")

		e := refusal(t, get(t.Context(), tr, hostA, "Cost: 31538"), polite.ErrTooCostly, 0)
		wantMention(t, e, "a.test", `"points"`, "31538", "30000")
		get(t.Context(), tr, hostA, "Cost: 1")
		ahead()
		wantTimes(t, base.times(""), 0, time.Minute, 2*time.Minute)
	})
}

// chat asks a model for up to maxTokens, with a prompt of about 400.
func chat(ctx context.Context, rt http.RoundTripper, model string, maxTokens int, stream bool) result {
	body := fmt.Sprintf(`{"model":%q,"max_tokens":%d,"stream":%t,"stream_options":{"include_usage":true},"messages":[{"role":"user","content":%q}]}`,
		model, maxTokens, stream, strings.Repeat("word", 400))
	return do(rt, newRequest(ctx, "POST", hostA+"/v1/chat/completions", strings.NewReader(body), "Content-Type: application/json"))
}

func TestTokenLimitsEndToEnd(t *testing.T) {
	const calls, maxTokens = 120, 600
	limit := polite.PerMinute(30_000)
	tokens := []polite.Budget{llm.Tokens(limit)}
	refunded := []polite.Budget{llm.Tokens(limit)}
	refunded[0].Refund = true

	tests := []struct {
		name         string
		config       polite.Config
		used         int // by a call that is estimated at 1000
		quotaHeaders bool
	}{
		{"right estimates", polite.Config{Budgets: tokens}, 1000, false},
		{"low estimates", polite.Config{Budgets: tokens}, 2000, false},
		{"high estimates, refunded", polite.Config{Budgets: refunded}, 500, false},
		{"headers and ByModel", polite.Config{Key: llm.ByModel}, 1000, true},
		{"headers and too large a budget", polite.Config{Budgets: []polite.Budget{llm.Tokens(polite.PerMinute(1_000_000))}}, 1000, true},
	}
	for _, tt := range tests {
		for _, stream := range []bool{false, true} {
			bubble(t, fmt.Sprintf("%s/stream=%t", tt.name, stream), func(t *testing.T) {
				api := &politetest.API{
					Tokens: limit, Latency: 500 * ms, QuotaHeaders: tt.quotaHeaders,
					Usage: func(string, int) (input, output int) { return 400, tt.used - 400 },
				}
				tt.config.Base, tt.config.Workers = api, 16
				tr, start := newTransport(t, tt.config), time.Now()
				wantStatus(t, 200, crowd(calls, func(int) result { return chat(t.Context(), tr, "m", maxTokens, stream) })()...)

				atTheLimit := time.Duration(calls*tt.used) * limit.Per / time.Duration(limit.N)
				if s, took := api.Stats(), time.Since(start); s.Rejected > 0 || took > atTheLimit*10/9 {
					t.Errorf("%d rejected, in %v; want none, in about %v", s.Rejected, took, atTheLimit)
				}
			})
		}
	}
}

func TestEachModelHasItsOwnBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := func(n int) polite.Limits {
			return polite.Limits{Budgets: []polite.Budget{llm.Tokens(polite.PerMinute(n))}}
		}
		tr := newTransport(t, polite.Config{
			Base: new(politetest.API), Key: llm.ByModel,
			PerHost: budget(60_000), Hosts: map[string]polite.Limits{"large": budget(2000)},
		})
		large := crowd(5, func(int) result { return chat(t.Context(), tr, "large", 600, false) })
		synctest.Wait()
		if r := chat(t.Context(), tr, "small", 5000, false); r.status != 200 || r.took != 0 {
			t.Errorf("the small model: status %d after %v, error %v; want 200 at once", r.status, r.took, r.err)
		}
		wantMention(t, refusal(t, chat(t.Context(), tr, "large", 5000, false), polite.ErrTooCostly, 0), "large", "2000")

		start := time.Now()
		wantStatus(t, 200, large()...)
		if took := time.Since(start); took < 110*sec || took > 130*sec {
			t.Errorf("the large model took %v, want about 2m", took)
		}
	})
}
