package polite_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
)

func TestRateSpacesRequests(t *testing.T) {
	tests := []struct {
		name string
		rate polite.Rate
		want []time.Duration
	}{
		{"no rate", polite.Rate{}, []time.Duration{0, 0, 0, 0}},
		{"even", polite.PerSecond(10), []time.Duration{0, 100 * ms, 200 * ms, 300 * ms}},
		{"slow", polite.PerHour(2), []time.Duration{0, 30 * time.Minute, time.Hour}},
		{"a small burst", polite.Rate{N: 10, Per: sec, Burst: 3}, []time.Duration{0, 0, 0, 100 * ms, 200 * ms}},
		{"a quota", polite.Rate{N: 3, Per: time.Hour, Burst: 3}, []time.Duration{0, 0, 0, time.Hour, time.Hour, time.Hour}},
	}
	for _, tt := range tests {
		for scope, c := range map[string]polite.Config{"shared": {Rate: tt.rate}, "per host": {PerHost: polite.Limits{Rate: tt.rate}}} {
			bubble(t, tt.name+"/"+scope, func(t *testing.T) {
				base := script(reply{})
				c.Base = base
				wantStatus(t, 200, gets(t.Context(), len(tt.want), newTransport(t, c), hostA)()...)
				wantTimes(t, base.times(""), tt.want...)
			})
		}
	}
}

func TestNoSpanSeesMoreThanN(t *testing.T) {
	for _, rate := range []polite.Rate{
		polite.PerSecond(7),
		polite.PerSecond(100),
		{N: 17, Per: 30 * sec},
		{N: 20, Per: sec, Burst: 5},
		{N: 20, Per: sec, Burst: 20},
	} {
		bubble(t, rate.String(), func(t *testing.T) {
			base := script(reply{})
			tr := newTransport(t, polite.Config{Base: base, Rate: rate})
			for range 3 { // time spent idle must not be saved up
				wantStatus(t, 200, gets(t.Context(), 3*rate.N, tr, hostA)()...)
				time.Sleep(rate.Per * 5 / 2)
			}
			if most := busiest(base.times(""), rate.Per-2*ms); most != rate.N {
				t.Errorf("the busiest span saw %d requests, want %d", most, rate.N)
			}
		})
	}
}

func TestSharedAndHostRatesBothHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := script(reply{})
		tr := newTransport(t, polite.Config{
			Base: base, Rate: polite.PerSecond(10),
			Hosts: map[string]polite.Limits{"a.test": {Rate: polite.PerSecond(2)}},
		})
		slow, fast := gets(t.Context(), 10, tr, hostA), gets(t.Context(), 40, tr, hostB)
		wantStatus(t, 200, append(slow(), fast()...)...)

		if most := busiest(base.times(hostA), 498*ms); most != 1 {
			t.Errorf("%d requests to the slow host in half a second, want 1", most)
		}
		if most := busiest(base.times(""), 98*ms); most != 1 {
			t.Errorf("%d requests in a tenth of a second, want 1", most)
		}
		if took := time.Since(base.start); took > 5500*ms {
			t.Errorf("50 requests at 10 a second took %v", took)
		}
	})
}

// If tokens were taken before slots, they would all be spent when the stall ends.
func TestStallDoesNotEndInABurst(t *testing.T) {
	for name, c := range map[string]polite.Config{"shared slots": {Workers: 8}, "host slots": {PerHost: polite.Limits{Workers: 8}}} {
		bubble(t, name, func(t *testing.T) {
			stallEnds := time.Now().Add(10 * sec)
			base := newFake(func(int, *http.Request) reply { return reply{delay: max(time.Until(stallEnds), 5*ms)} })
			c.Base, c.Rate = base, polite.PerSecond(10)
			wantStatus(t, 200, gets(t.Context(), 64, newTransport(t, c), hostA)()...)
			if most := busiest(base.times(""), 98*ms); most != 1 {
				t.Errorf("%d requests in a tenth of a second, want 1", most)
			}
		})
	}
}

func TestCallersThatGiveUpPayNothing(t *testing.T) {
	bubble(t, "while queued", func(t *testing.T) {
		base := script(reply{})
		tr := newTransport(t, polite.Config{Base: base, Rate: polite.PerSecond(1)})
		get(t.Context(), tr, hostA)
		ctx, cancel := context.WithCancel(t.Context())
		quitters := gets(ctx, 100, tr, hostA)
		stayers := gets(t.Context(), 2, tr, hostA)

		time.Sleep(500 * ms)
		cancel()
		for _, r := range quitters() {
			if r.err != context.Canceled || r.took != 500*ms { //nolint:errorlint // the context's own error
				t.Fatalf("error %v after %v, want the context's at once", r.err, r.took)
			}
		}
		stayers()
		wantTimes(t, base.times(""), 0, sec, 2*sec)
		wantIdle(t, tr)
	})

	bubble(t, "beforehand", func(t *testing.T) {
		base := script(reply{})
		tr := newTransport(t, polite.Config{Base: base, Rate: polite.PerMinute(1)})
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		for _, ended := range []context.Context{ctx, within(t, -sec)} {
			if r := get(ended, tr, hostA); r.err != ended.Err() { //nolint:errorlint // the context's own error
				t.Errorf("error %v, want %v", r.err, ended.Err())
			}
		}
		get(t.Context(), tr, hostA)
		wantTimes(t, base.times(""), 0)
	})

	bubble(t, "at the moment of the grant", func(t *testing.T) {
		base := script(reply{})
		tr := newTransport(t, polite.Config{Base: base, Rate: polite.PerSecond(1)})
		get(t.Context(), tr, hostA)
		quitter, stayer := gets(endsUnannounced{t.Context(), time.Now().Add(sec)}, 1, tr, hostA), gets(t.Context(), 1, tr, hostA)
		if err := quitter()[0].err; !errors.Is(err, context.Canceled) {
			t.Errorf("error %v, want the context's", err)
		}
		stayer()
		wantTimes(t, base.times(""), 0, sec)
		wantIdle(t, tr)
	})
}

// endsUnannounced is a context that is found cancelled from a given time, though
// Done has not said so. That is how a cancel looks when it races a grant.
type endsUnannounced struct {
	context.Context
	at time.Time
}

func (c endsUnannounced) Err() error {
	if time.Now().Before(c.at) {
		return nil
	}
	return context.Canceled
}

func TestEveryAttemptPays(t *testing.T) {
	redirect := reply{status: 302, header: []string{"Location: /next"}}
	for name, replies := range map[string][]reply{
		"retries":   {{status: 500}, {status: 502}, {}},
		"throttles": {throttle("0"), {status: 429}, {}},
		"redirects": {redirect, redirect, {}},
	} {
		bubble(t, name, func(t *testing.T) {
			base := script(replies...)
			tr := newTransport(t, polite.Config{Base: base, Rate: polite.PerMinute(1), Adaptive: noLearning})
			resp, err := tr.Client().Get(hostA)
			if err != nil {
				t.Fatal(err)
			}
			resp.Body.Close()
			wantTimes(t, base.times(""), 0, time.Minute, 2*time.Minute)
		})
	}
}

func TestWaitSureToPassTheDeadlineIsRefusedAtOnce(t *testing.T) {
	for name, c := range map[string]polite.Config{
		"shared rate": {Rate: polite.PerSecond(1)},
		"host rate":   {PerHost: polite.Limits{Rate: polite.PerSecond(1)}},
		"budget":      {Budgets: []polite.Budget{{Name: "calls", Rate: polite.PerSecond(1)}}},
	} {
		bubble(t, name, func(t *testing.T) {
			c.Base = script(reply{})
			tr := newTransport(t, c)
			ahead := gets(t.Context(), 10, tr, hostA)

			e := refusal(t, get(within(t, 9500*ms), tr, hostA), polite.ErrWaitTooLong, 0)
			if !errors.Is(e, context.DeadlineExceeded) || !e.Timeout() || e.Host != "a.test" || !near(e.Wait, 10*sec) {
				t.Errorf("got %#v, want a timeout for a wait of 10s on a.test", e)
			}
			wantMention(t, e, "a.test", "1/s", "deadline")

			// Neither of these is sure to be late, and neither is.
			urgent := gets(polite.WithPriority(within(t, 1500*ms), 1), 1, tr, hostA)
			patient := gets(within(t, 11500*ms), 1, tr, hostA)
			wantStatus(t, 200, urgent()[0], patient()[0])
			ahead()
		})
	}
}

func TestDeadlineCountsTheBacklogAfterAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTransport(t, polite.Config{Base: script(throttle("10"), reply{}), Rate: polite.PerSecond(1), Retry: noRetries})
		get(t.Context(), tr, hostA)
		ahead := gets(t.Context(), 10, tr, hostA)
		wantRefusal(t, get(within(t, 15*sec), tr, hostA), polite.ErrWaitTooLong, 0)
		ahead()
	})
}

func TestMaxWait(t *testing.T) {
	tests := []struct {
		name   string
		config polite.Config
		gate   polite.Gate
		after  time.Duration
	}{
		{"a rate is foreseen", polite.Config{Rate: polite.PerMinute(1)}, polite.GateRate, 0},
		{"a slot is waited for", polite.Config{Workers: 1}, polite.GateWorkers, 5 * sec},
		{"so is a host's", polite.Config{PerHost: polite.Limits{Workers: 1}}, polite.GateWorkers, 5 * sec},
	}
	for _, tt := range tests {
		bubble(t, tt.name, func(t *testing.T) {
			base := script(reply{delay: time.Minute})
			tt.config.Base, tt.config.MaxWait = base, 5*sec
			tr := newTransport(t, tt.config)
			first := gets(t.Context(), 1, tr, hostA)

			e := refusal(t, get(within(t, time.Hour), tr, hostA), polite.ErrWaitTooLong, tt.after)
			if e.Gate != tt.gate || errors.Is(e, context.DeadlineExceeded) {
				t.Errorf("got %#v, want gate %s and no deadline", e, tt.gate)
			}
			wantMention(t, e, "MaxWait is 5s")
			wantStatus(t, 200, first()...) // time at the server is not waiting
			wantTimes(t, base.times(""), 0)
			wantIdle(t, tr)
		})
	}
}

// A client's Timeout flattens the errors that lose a race with it, so the refusal has to come first.
func TestRefusalSurvivesClientTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTransport(t, polite.Config{Base: script(reply{}), Rate: polite.PerMinute(1)})
		get(t.Context(), tr, hostA)
		_, err := (&http.Client{Transport: tr, Timeout: sec}).Get(hostA)
		timeout, ok := err.(interface{ Timeout() bool })
		if !errors.Is(err, polite.ErrWaitTooLong) || !ok || !timeout.Timeout() {
			t.Errorf("error %v, want ErrWaitTooLong as a timeout", err)
		}
	})
}
