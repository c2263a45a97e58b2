package meter_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/polite/polite/internal/meter"
)

type payment struct {
	at time.Duration
	n  int
}

// randomSpec returns a rate or a budget, with or without a burst, and the dearest request for it.
func randomSpec(r *rand.Rand) (spec meter.Spec, dearest int) {
	spec = meter.Spec{N: 1 + r.IntN(60), Per: time.Duration(1+r.IntN(600)) * 100 * ms, Budget: r.IntN(2) == 0}
	dearest = 1
	if spec.Budget {
		spec.N *= 50
		dearest = 1 + r.IntN(spec.N/2)
	}
	spec.Burst = []int{0, 1 + r.IntN(spec.N), spec.N}[r.IntN(3)]
	return spec, dearest
}

// pay spends a random cost as soon as m allows.
func pay(r *rand.Rand, m *meter.Meter, now time.Duration, dearest int) payment {
	cost := 1 + r.IntN(dearest)
	now = max(now, m.ReadyAt(now, cost, 0))
	m.ReadyAt(now, cost, 0) // as a caller does when it wakes
	m.Spend(now, cost)
	return payment{now, cost}
}

// busiestSpan returns the most that was paid in any span of the given length.
func busiestSpan(paid []payment, span time.Duration) (most int) {
	sum, oldest := 0, 0
	for _, p := range paid {
		for sum += p.n; paid[oldest].at <= p.at-span; oldest++ {
			sum -= paid[oldest].n
		}
		most = max(most, sum)
	}
	return most
}

func TestNoSpanSeesMoreThanN(t *testing.T) {
	for name, disturb := range map[string]func(r *rand.Rand, m *meter.Meter, now time.Duration, paid []payment) time.Duration{
		"when callers stall": func(r *rand.Rand, m *meter.Meter, _ time.Duration, _ []payment) time.Duration {
			return time.Duration(r.Int64N(int64(2 * m.Per)))
		},
		"when the server pauses them": func(r *rand.Rand, m *meter.Meter, now time.Duration, _ []payment) time.Duration {
			pause := time.Duration(r.Int64N(int64(2 * m.Per)))
			m.Skip(now, pause)
			return pause
		},
		"when payments are refunded": func(r *rand.Rand, m *meter.Meter, now time.Duration, paid []payment) time.Duration {
			late := r.IntN(8)
			if p := &paid[max(0, len(paid)-1-late)]; p.n > 0 {
				back := 1 + r.IntN(p.n)
				m.Refund(now, p.at, back)
				p.n -= back
			}
			return 0
		},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(150) {
				r := rand.New(rand.NewPCG(seed, 1))
				spec, dearest := randomSpec(r)
				m, now := meter.New(spec), start
				var paid []payment
				for range 300 {
					p := pay(r, m, now, dearest)
					if paid, now = append(paid, p), p.at; r.IntN(10) == 0 {
						now += disturb(r, m, now, paid)
					}
				}
				allowed := spec.N
				if spec.Burst <= 1 {
					allowed += dearest - 1 // a paced budget may overshoot by one request
				}
				if got := busiestSpan(paid, spec.Per-time.Microsecond); got > allowed {
					t.Fatalf("seed %d, %+v: a span saw %d, want at most %d", seed, spec, got, allowed)
				}
			}
		})
	}
}

func TestABusyCallerGetsTheWholeRate(t *testing.T) {
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 2))
		spec, _ := randomSpec(r)
		dearest := max(1, spec.N/25)
		m, total := meter.New(spec), 0
		for p := pay(r, m, start, dearest); p.at < start+10*spec.Per; p = pay(r, m, p.at, dearest) {
			total += p.n
		}
		if want := 10 * spec.N * 96 / 100; total < want {
			t.Fatalf("seed %d, %+v: ten spans saw %d, want at least %d", seed, spec, total, want)
		}
	}
}

func TestALateRefundToAnEvenMeterMintsNothing(t *testing.T) {
	m, now := meter.New(meter.Spec{N: 10, Per: sec, Budget: true}), start
	var paid []payment
	for i := range 40 {
		now = max(now, m.ReadyAt(now, 1, 2*ms))
		m.Spend(now, 1)
		paid = append(paid, payment{now, 1})
		if i >= 10 && i < 20 { // the first ten are refunded, one after each later payment
			m.Refund(now, paid[i-10].at, 1)
			paid[i-10].n = 0
		}
	}
	if got := busiestSpan(paid, sec-3*ms); got > 11 {
		t.Errorf("a span saw %d that were never refunded, want 10", got)
	}
}
