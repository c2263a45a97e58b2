package polite_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
)

func TestUrgentCallOvertakesTenThousand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := script(reply{delay: sec})
		tr := newTransport(t, polite.Config{Base: base, Workers: 4, Rate: polite.PerSecond(2)})
		ctx, cancel := context.WithCancel(t.Context())
		bulk := gets(ctx, 10_000, tr, hostA+"/bulk")
		time.Sleep(30*sec + 100*ms) // however long they have waited

		next := base.count()
		get(polite.WithPriority(t.Context(), 1), tr, hostA+"/urgent")
		if d := base.departures()[next]; d.url != hostA+"/urgent" {
			t.Errorf("the next to leave was %s", d.url)
		}
		cancel()
		bulk()
		wantIdle(t, tr)
	})
}

func TestEveryQueueIsByPriorityAndThenByArrival(t *testing.T) {
	priorities := []int{0, -1, 5, 0, 1, 5, -1, 0}
	const want = "2 5 4 0 3 7 1 6"
	run := func(t *testing.T, c polite.Config, host func(i int) string) {
		base := script(reply{delay: sec})
		c.Base = base
		tr := newTransport(t, c)
		waits := []func() []result{gets(t.Context(), 1, tr, hostA)}
		for i, p := range priorities {
			waits = append(waits, gets(polite.WithPriority(t.Context(), p), 1, tr, fmt.Sprint(host(i), "?", i)))
		}
		for _, wait := range waits {
			wait()
		}
		var order []string
		for _, d := range base.departures()[1:] {
			_, i, _ := strings.Cut(d.url, "?")
			order = append(order, i)
		}
		if got := strings.Join(order, " "); got != want {
			t.Errorf("they left in the order %s, want %s", got, want)
		}
	}
	for name, l := range map[string]polite.Limits{
		"workers": {Workers: 1},
		"rate":    {Rate: polite.PerSecond(1)},
		"budget":  {Budgets: []polite.Budget{{Rate: polite.PerSecond(1)}}},
	} {
		bothScopes(t, name, l, func(t *testing.T, c polite.Config) { run(t, c, func(int) string { return hostA }) })
	}
	bubble(t, "across hosts", func(t *testing.T) {
		run(t, polite.Config{Workers: 1}, func(i int) string { return fmt.Sprintf("http://%d.test", i) })
	})
}

func TestLowPriorityDoesNotStarve(t *testing.T) {
	for name, url := range map[string]string{"on the same host": hostA, "on another": hostB} {
		bubble(t, name, func(t *testing.T) {
			tr := newTransport(t, polite.Config{Base: reply{}, Rate: polite.PerSecond(10)})
			urgent := crowd(3, func(int) (r result) {
				for range 200 {
					r = get(polite.WithPriority(t.Context(), 1), tr, hostA)
				}
				return r
			})
			time.Sleep(sec + ms)
			if r := get(t.Context(), tr, url); r.status != 200 || r.took < 10*sec || r.took > 11*sec {
				t.Errorf("status %d after %v, want a turn after 10s", r.status, r.took)
			}
			urgent()
		})
	}
}

func TestOneTenantDoesNotDelayAnother(t *testing.T) {
	tests := []struct {
		name   string
		config polite.Config
		first  reply
		most   time.Duration
	}{
		{"a backlog on its own rate", polite.Config{PerHost: polite.Limits{Rate: polite.PerSecond(10)}}, reply{}, 0},
		{"a backlog on the shared rate", polite.Config{Rate: polite.PerSecond(10)}, reply{}, 200 * ms},
		{"a pause", polite.Config{Rate: polite.PerSecond(10)}, throttle("60"), 0},
	}
	for _, tt := range tests {
		bubble(t, tt.name, func(t *testing.T) {
			tt.config.Base, tt.config.Key = script(tt.first, reply{}), polite.ByHeader("x-tenant")
			tr := newTransport(t, tt.config)
			backlog := gets(t.Context(), 200, tr, hostA, "X-Tenant: big")
			time.Sleep(sec + ms)
			if r := get(within(t, sec), tr, hostA, "X-Tenant: small"); r.status != 200 || r.took > tt.most {
				t.Errorf("status %d after %v, error %v; want 200 within %v", r.status, r.took, r.err, tt.most)
			}
			wantStatus(t, 200, backlog()...)
		})
	}
}

func TestWeights(t *testing.T) {
	four := polite.Limits{Workers: 4}
	start := func(ctx context.Context, tr *polite.Transport, weight int) func() []result {
		return gets(polite.WithWeight(ctx, weight), 1, tr, hostA)
	}
	for name, tt := range map[string]struct {
		weights []int
		want    []time.Duration
	}{
		"take so many slots":       {[]int{2, 2, 4, 1}, []time.Duration{0, 0, sec, 2 * sec}},
		"take at least one":        {[]int{0, -3, 0, 0, 0}, []time.Duration{0, 0, 0, 0, sec}},
		"light ones wait in order": {[]int{1, 4, 1}, []time.Duration{0, sec, 2 * sec}},
	} {
		bothScopes(t, name, four, func(t *testing.T, c polite.Config) {
			base := script(reply{delay: sec})
			c.Base = base
			tr := newTransport(t, c)
			for _, weight := range tt.weights {
				start(t.Context(), tr, weight)
			}
			time.Sleep(time.Minute)
			wantTimes(t, base.times(""), tt.want...)
			wantIdle(t, tr)
		})
	}

	bothScopes(t, "a heavy one that gives up wakes the next", four, func(t *testing.T, c polite.Config) {
		base := script(reply{delay: time.Minute})
		c.Base = base
		tr := newTransport(t, c)
		start(t.Context(), tr, 1)
		start(within(t, sec), tr, 4)
		start(t.Context(), tr, 1)()
		wantTimes(t, base.times(""), 0, sec)
	})

	bothScopes(t, "too heavy", four, func(t *testing.T, c polite.Config) {
		c.Base = reply{}
		e := refusal(t, start(t.Context(), newTransport(t, c), 5)()[0], polite.ErrTooCostly, 0)
		wantMention(t, e, "Workers is 4", "5")
	})
}

func TestMaxQueue(t *testing.T) {
	bothScopes(t, "of three", polite.Limits{Workers: 1, MaxQueue: 3}, func(t *testing.T, c polite.Config) {
		c.Base = reply{delay: sec}
		tr := newTransport(t, c)
		admitted := gets(t.Context(), 4, tr, hostA)
		wantMention(t, refusal(t, get(t.Context(), tr, hostA), polite.ErrQueueFull, 0), "a.test", "MaxQueue is 3")
		if err, shared := get(t.Context(), tr, hostB).err, c.MaxQueue > 0; errors.Is(err, polite.ErrQueueFull) != shared {
			t.Errorf("another host: error %v", err)
		}

		time.Sleep(1500 * ms)
		wantStatus(t, 200, get(t.Context(), tr, hostA))
		wantStatus(t, 200, admitted()...)
	})

	bubble(t, "does not refuse a call that need not wait", func(t *testing.T) {
		tr := newTransport(t, polite.Config{Base: reply{delay: sec}, MaxQueue: 3, PerHost: polite.Limits{Workers: 1}})
		full := gets(t.Context(), 4, tr, hostA)
		wantStatus(t, 200, get(t.Context(), tr, hostB))
		full()
	})
}

// setLimits changes the limits in the scope that bothScopes gave c.
func setLimits(t *testing.T, tr *polite.Transport, c polite.Config, l polite.Limits) {
	t.Helper()
	set := func(l polite.Limits) error { return tr.SetHostLimits("a.test", l) }
	if c.Workers > 0 || c.Rate.N > 0 || c.Budgets != nil {
		set = tr.SetLimits
	}
	if err := set(l); err != nil {
		t.Fatal(err)
	}
}

func TestNewLimitsReachThoseWaiting(t *testing.T) {
	type limits = polite.Limits
	const m = time.Minute
	tests := []struct {
		name     string
		from, to limits // after a second; each call takes a minute
		want     []time.Duration
	}{
		{"more workers", limits{Workers: 1}, limits{Workers: 3}, []time.Duration{0, sec, sec, m}},
		{"fewer workers", limits{Workers: 2}, limits{Workers: 1}, []time.Duration{0, 0, m, 2 * m}},
		{"a higher rate", limits{Rate: polite.PerHour(1)}, limits{Rate: polite.PerSecond(1)}, []time.Duration{0, 2 * sec, 3 * sec}},
		{"a lower rate", limits{Rate: polite.PerMinute(30)}, limits{Rate: polite.PerMinute(6)}, []time.Duration{0, 6 * sec, 16 * sec}},
		{"the same quota", limits{Rate: polite.Rate{N: 2, Per: m, Burst: 2}}, limits{Rate: polite.Rate{N: 2, Per: m, Burst: 2}}, []time.Duration{0, 0, m}},
		{"a larger quota", limits{Rate: polite.Rate{N: 2, Per: m, Burst: 2}}, limits{Rate: polite.Rate{N: 3, Per: m, Burst: 3}}, []time.Duration{0, 0, sec, m}},
		{"a new budget", limits{Workers: 1}, limits{Workers: 9, Budgets: points(polite.PerSecond(10))}, []time.Duration{0, sec, 2 * sec, 3 * sec}},
		{"no budget", limits{Budgets: points(polite.PerHour(10))}, limits{Budgets: []polite.Budget{}}, []time.Duration{0, sec, sec}},
	}
	for _, tt := range tests {
		bothScopes(t, tt.name, tt.from, func(t *testing.T, c polite.Config) {
			base := script(reply{delay: m})
			c.Base = base
			tr := newTransport(t, c)
			waiting := gets(t.Context(), len(tt.want), tr, hostA, "Cost: 10")
			time.Sleep(sec)
			setLimits(t, tr, c, tt.to)
			wantStatus(t, 200, waiting()...)
			wantTimes(t, base.times(""), tt.want...)
			wantIdle(t, tr)
		})
	}
}

func TestNewLimitsRefuseThoseThatNoLongerFit(t *testing.T) {
	for name, to := range map[string]polite.Limits{
		"weight": {Workers: 2},
		"cost":   {Workers: 4, Budgets: points(polite.PerSecond(9))},
	} {
		bothScopes(t, name, polite.Limits{Workers: 4}, func(t *testing.T, c polite.Config) {
			c.Base = reply{delay: time.Minute}
			tr := newTransport(t, c)
			heavy := polite.WithWeight(t.Context(), 3)
			sent, waiting := gets(heavy, 1, tr, hostA), gets(heavy, 1, tr, hostA, "Cost: 10")
			time.Sleep(sec)
			setLimits(t, tr, c, to)
			wantRefusal(t, waiting()[0], polite.ErrTooCostly, sec)
			wantStatus(t, 200, sent()...)
			wantIdle(t, tr)
		})
	}
}

// An auditor follows one scope's limits from outside, and what is sent under them.
type auditor struct {
	name     string
	limits   polite.Limits
	inFlight int
	sent     []spending // since the limits were last set
}

type spending struct {
	at   time.Time
	cost int
}

func (a *auditor) depart(t *testing.T, weight, cost int) {
	a.inFlight += weight
	a.sent = append(a.sent, spending{time.Now(), cost})
	// since sums up what came before this request in the last span.
	since := func(span time.Duration) (requests, costs int) {
		for _, s := range a.sent[:len(a.sent)-1] {
			if time.Since(s.at) < span-2*ms {
				requests, costs = requests+1, costs+s.cost
			}
		}
		return requests, costs
	}
	if a.inFlight > a.limits.Workers {
		t.Errorf("%s: %d slots in use, of %d", a.name, a.inFlight, a.limits.Workers)
	}
	if n, _ := since(a.limits.Rate.Per); a.limits.Rate.N > 0 && n >= a.limits.Rate.N {
		t.Errorf("%s: %d requests in a span of %v", a.name, n+1, a.limits.Rate)
	}
	for _, b := range a.limits.Budgets {
		if _, spent := since(b.Rate.Per); cost > 0 && spent > b.Rate.N {
			t.Errorf("%s: %d points and one more request in a span of %v", a.name, spent, b.Rate)
		}
	}
}

func randomLimits(r *rand.Rand) polite.Limits {
	rate := func(n int) polite.Rate {
		return polite.Rate{N: n, Per: time.Duration(1+r.IntN(2)) * sec, Burst: r.IntN(2) * r.IntN(n+1)}
	}
	l := polite.Limits{Workers: 2 + r.IntN(10), MaxQueue: r.IntN(2) * 80}
	if r.IntN(4) > 0 {
		l.Rate = rate(5 + r.IntN(40))
	}
	if r.IntN(4) > 0 {
		l.Budgets = points(rate(40 + r.IntN(400)))
	}
	return l
}

func TestRandomTrafficNeverExceedsALimit(t *testing.T) {
	for seed := range uint64(24) {
		bubble(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			upTo := func(d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d))) }
			type callKey struct{}
			type call struct {
				host, weight, cost int
				replies            []reply
			}

			var mu sync.Mutex // guards the auditors, and each call's replies
			shared, hosts := &auditor{name: "shared"}, []*auditor{{name: "a.test"}, {name: "b.test"}, {name: "c.test"}}
			tr := newTransport(t, polite.Config{Adaptive: polite.Adaptive{Off: seed%2 == 0}, Base: roundTripFunc(func(req *http.Request) (*http.Response, error) {
				c := req.Context().Value(callKey{}).(*call)
				mu.Lock()
				shared.depart(t, c.weight, c.cost)
				hosts[c.host].depart(t, c.weight, c.cost)
				next := c.replies[0]
				c.replies = c.replies[1:]
				mu.Unlock()

				// The context's end frees no slot until the base has returned.
				defer func() {
					mu.Lock()
					defer mu.Unlock()
					shared.inFlight -= c.weight
					hosts[c.host].inFlight -= c.weight
				}()
				return next.RoundTrip(req)
			})})
			change := func(a *auditor) {
				synctest.Wait() // for those granted under the old limits to leave
				mu.Lock()
				defer mu.Unlock()
				a.limits, a.sent = randomLimits(r), nil
				set := func(l polite.Limits) error { return tr.SetHostLimits(a.name, l) }
				if a == shared {
					set = tr.SetLimits
				}
				if err := set(a.limits); err != nil {
					t.Fatal(err)
				}
			}
			scopes := append([]*auditor{shared}, hosts...)
			for _, a := range scopes {
				change(a)
			}

			var waits []func() []result
			for range 200 {
				c := &call{host: r.IntN(len(hosts)), weight: 1 + r.IntN(2)*r.IntN(4), cost: r.IntN(50)}
				for range 4 {
					next := []reply{{status: 500}, {err: errReset}, throttle("0.5"), {body: "ok"}}[min(r.IntN(40), 3)]
					next.delay = upTo(400 * ms)
					c.replies = append(c.replies, next)
				}
				ctx, cancel := context.WithCancel(context.WithValue(t.Context(), callKey{}, c))
				defer cancel()
				switch r.IntN(8) {
				case 0:
					time.AfterFunc(upTo(3*sec), cancel)
				case 1:
					ctx, cancel = context.WithTimeout(ctx, upTo(3*sec))
					defer cancel()
				}
				ctx = polite.WithPriority(polite.WithWeight(ctx, c.weight), r.IntN(3)-1)
				waits = append(waits, gets(ctx, 1, tr, "http://"+hosts[c.host].name, fmt.Sprint("Cost: ", c.cost)))

				if time.Sleep(upTo(100 * ms)); r.IntN(25) == 0 {
					change(scopes[r.IntN(len(scopes))])
				}
			}

			served := 0
			expected := []error{nil, errReset, context.Canceled, context.DeadlineExceeded, polite.ErrTooCostly, polite.ErrQueueFull}
			for _, wait := range waits { // a call that is never woken deadlocks the bubble
				res := wait()[0]
				if !slices.ContainsFunc(expected, func(want error) bool { return errors.Is(res.err, want) }) {
					t.Errorf("unexpected error %v", res.err)
				}
				if res.status == 200 {
					served++
				}
			}
			if served < len(waits)/4 {
				t.Errorf("only %d of %d calls were served", served, len(waits))
			}
			wantIdle(t, tr)
		})
	}
}
