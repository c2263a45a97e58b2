package gate_test

import (
	"testing"
	"time"

	"github.com/polite/polite/internal/gate"
	"github.com/polite/polite/internal/law"
	"github.com/polite/polite/internal/meter"
)

// eitherScope runs a test with the limits on one host, and again with them shared.
func eitherScope(t *testing.T, l gate.Limits, test func(r *rig, h *gate.Host)) {
	t.Run("host", func(t *testing.T) { test(newRig(t, gate.Limits{}), newHost(l, nil)) })
	t.Run("shared", func(t *testing.T) { test(newRig(t, l), newHost(gate.Limits{}, nil)) })
}

func TestTicketsLeaveByPriorityAndThenByArrival(t *testing.T) {
	eitherScope(t, perSecond(1), func(r *rig, h *gate.Host) {
		first := r.enter(h, "first")
		r.enter(h, "low", priority(-1))
		r.enterAll(h, "a b")
		r.enter(h, "retry", func(t *gate.Ticket) { t.Arrival = first.Arrival })
		r.enter(h, "urgent", priority(1))
		r.run(time.Minute)
		r.want("first@0s urgent@1s retry@2s a@3s b@4s low@5s")
	})
}

func TestHostsTakeTurnsAtASharedLimit(t *testing.T) {
	r := newRig(t, perSecond(1))
	r.enterAll(newHost(gate.Limits{}, nil), "a1 a2 a3 a4")
	r.enterAll(newHost(gate.Limits{}, nil), "b1 b2")
	c := newHost(gate.Limits{}, nil)
	r.enter(c, "c1")
	r.enter(c, "urgent", priority(1))
	r.run(time.Minute)
	r.want("a1@0s urgent@1s a2@2s b1@3s c1@4s a3@5s b2@6s a4@7s")
}

func TestPriorityStarvesNobodyForEver(t *testing.T) {
	for name, sameHost := range map[string]bool{"on its own host": true, "on another": false} {
		r, h := newRig(t, perSecond(1)), newHost(gate.Limits{}, nil)
		r.enter(h, "first")
		low := r.enter(h, "low")
		if !sameHost {
			h = newHost(gate.Limits{}, nil)
		}
		for range 30 {
			r.enter(h, "urgent", priority(1))
		}
		r.run(10 * sec)
		early := low.State
		if r.run(10 * sec); early != gate.Waiting || low.State != gate.Granted {
			t.Errorf("with urgent calls %s: in state %d after 10s and %d after 20s", name, early, low.State)
		}
	}
}

func TestACallerThatWaitsOnItsOwnHostHoldsNothingShared(t *testing.T) {
	shared := perSecond(1)
	shared.Workers = 2
	r := newRig(t, shared)
	stuck := r.enterAll(newHost(gate.Limits{Workers: 1}, nil), "a1 a2")
	r.run(sec)
	b := r.enter(newHost(gate.Limits{}, nil), "b")
	r.want("a1@0s b@1s")
	r.finish(b, law.Success)
	r.finish(stuck[0], law.Success)
	r.run(time.Minute)
	r.want("a2@2s")
}

func TestAStallDoesNotEndInABurst(t *testing.T) {
	l := perSecond(10)
	l.Workers = 2
	eitherScope(t, l, func(r *rig, h *gate.Host) {
		tickets := r.enterAll(h, "a b c d")
		r.run(time.Minute)
		r.finish(tickets[0], law.Success)
		r.finish(tickets[1], law.Success)
		r.run(sec)
		r.want("a@0s b@100ms c@1m0s d@1m0.1s")
	})
}

func TestAHeavyTicketIsNotPassedByLightOnes(t *testing.T) {
	eitherScope(t, gate.Limits{Workers: 3}, func(r *rig, h *gate.Host) {
		first, heavy := r.enter(h, "first"), r.enter(h, "heavy", weight(3))
		r.enterAll(h, "a b c d")
		r.want("first@0s")
		r.finish(first, law.Success)
		r.want("heavy@0s")
		r.finish(heavy, law.Success)
		r.Release(r.now, heavy) // a second time, which frees nothing more
		r.run(sec)
		r.want("a@0s b@0s c@0s")
	})
}

func TestACallerThatGivesUpPaysNothing(t *testing.T) {
	l := perSecond(1)
	l.Workers = 2
	eitherScope(t, l, func(r *rig, h *gate.Host) {
		done := make(chan struct{})
		unused, cancelled := r.enter(h, "unused"), r.enter(h, "cancelled")
		r.enter(h, "gone", func(t *gate.Ticket) { t.Done = done })
		r.enterAll(h, "a b")
		close(done) // and has yet to call Cancel
		r.Cancel(r.now, cancelled)
		r.Cancel(r.now, unused)
		r.run(time.Minute)
		r.want("unused@0s a@0s b@1s")
		if h.Queued != 0 || h.InFlight != 2 || h.Tally.Sent != 2 {
			r.t.Errorf("%d queued, %d in flight and %d sent, want 0, 2 and 2", h.Queued, h.InFlight, h.Tally.Sent)
		}
	})
}

func TestCancellingTheHeadLetsTheNextOneGo(t *testing.T) {
	eitherScope(t, gate.Limits{Workers: 2}, func(r *rig, h *gate.Host) {
		r.enter(h, "first")
		heavy, light := r.enter(h, "heavy", weight(2)), r.enter(h, "light")
		r.run(sec)
		r.Cancel(r.now, heavy)
		r.run(0)
		r.want("first@0s light@1s")
		if len(light.Wake) != 1 || light.Cause != gate.Workers || h.Tally.Waited[gate.Workers] != 2*sec {
			r.t.Errorf("woken %d times, with cause %d; the host's waits are %v", len(light.Wake), light.Cause, h.Tally.Waited)
		}
	})
}

func TestATicketThatCannotBeServedIsRefusedAtOnce(t *testing.T) {
	l := perSecond(1)
	l.Workers, l.MaxQueue, l.Budgets = 10, 3, []meter.Spec{{Name: "tokens", N: 100, Per: sec, Budget: true}}
	eitherScope(t, l, func(r *rig, h *gate.Host) {
		r.wantRefused(r.enter(h, "heavy", cost(1), weight(11)), gate.TooCostly, gate.Workers)
		r.wantRefused(r.enter(h, "dear", cost(101)), gate.TooCostly, gate.Budget)
		r.enter(h, "a", cost(1))
		r.enter(h, "b", cost(1))
		r.wantRefused(r.enter(h, "late", cost(1), deadline(1500*ms)), gate.PastDeadline, gate.Rate)
		r.enter(h, "urgent", cost(1), deadline(1500*ms), priority(1))
		r.enter(h, "c", cost(1), deadline(3500*ms))
		r.wantRefused(r.enter(h, "extra", cost(1)), gate.QueueFull, gate.Rate)
		r.run(time.Minute)
		r.want("a@0s urgent@1s b@2s c@3s")
	})
}

func TestExpireRefusesOnlyATicketThatStillCannotGo(t *testing.T) {
	eitherScope(t, perSecond(1), func(r *rig, h *gate.Host) {
		tickets := r.enterAll(h, "a b c")
		r.now += sec // their timers fire before the Scheduler's
		r.Expire(r.now, tickets[1])
		r.Expire(r.now, tickets[2])
		r.run(time.Minute)
		r.want("a@0s b@1s")
		r.wantRefused(tickets[2], gate.PastDeadline, gate.Rate)
	})
}

func TestNewLimitsApplyToThoseAlreadyWaiting(t *testing.T) {
	r, h := newRig(t, gate.Limits{}), newHost(gate.Limits{Workers: 3}, nil)
	r.enter(h, "first", weight(3))
	heavy := r.enter(h, "heavy", weight(3))
	r.enterAll(h, "a b")
	r.SetLimits(r.now, nil, gate.Limits{Workers: 2})
	r.wantRefused(heavy, gate.TooCostly, gate.Workers)
	r.SetLimits(r.now, nil, perSecond(1))
	r.SetLimits(r.now, h, gate.Limits{})
	r.run(time.Minute)
	r.want("first@0s a@0s b@1s")
}

func TestATicketWaitsForItsPriceUnderNewBudgets(t *testing.T) {
	r, h := newRig(t, perSecond(1)), newHost(gate.Limits{}, nil)
	waiting := r.enterAll(h, "a b")[1]
	r.SetLimits(r.now, nil, gate.Limits{Budgets: []meter.Spec{{N: 10, Per: sec, Budget: true}}})
	if r.run(5 * sec); r.Priced(waiting) || len(waiting.Wake) != 1 {
		t.Fatal("it was not asked for a new price")
	}
	r.Reprice(r.now, waiting, gate.Price{Costs: []int{5}, Edition: [2]int{r.Shared.Edition(), h.Edition()}})
	r.enter(h, "c", cost(1))
	r.run(time.Minute)
	r.want("a@0s b@5s c@5.5s")
}

func TestATicketThatTheStoreDefersKeepsItsPlace(t *testing.T) {
	r, h := newRig(t, gate.Limits{}), newHost(gate.Limits{}, nil)
	r.Scheduler = gate.New(gate.Limits{}, maxHold, true)
	a := r.enterAll(h, "a b c d")[0]
	r.want("a@0s") // one question at a time
	r.Defer(r.now, a, gate.Wait{Until: r.now + sec, Cause: gate.Rate, Shared: true})
	r.waiting = append(r.waiting, a)
	r.run(2 * sec)
	r.want("a@1s")
	r.Confirm(r.now, a, gate.Wait{})
	r.run(0)
	r.want("b@2s c@2s")
}
