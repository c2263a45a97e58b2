package gate_test

import (
	"testing"
	"time"

	"github.com/polite/polite/internal/dialect"
	"github.com/polite/polite/internal/gate"
	"github.com/polite/polite/internal/law"
)

func TestAPauseHoldsThoseAlreadyQueuedAndIsNeverShortened(t *testing.T) {
	r, h := newRig(t, gate.Limits{}), newHost(perSecond(1), nil)
	r.enterAll(h, "a b c")
	r.Pause(r.now, h, r.now+10*sec)
	if added := r.Pause(r.now, h, r.now+5*sec); added != 0 {
		t.Errorf("a shorter pause added %v", added)
	}
	r.enter(newHost(gate.Limits{}, nil), "other")
	r.run(time.Minute)
	r.want("a@0s other@0s b@10s c@11s")
}

func TestAPauseWithNoRateEndsByARamp(t *testing.T) {
	r, h := newRig(t, gate.Limits{}), newHost(gate.Limits{}, nil)
	r.Pause(r.now, nil, r.now+sec)
	tickets := r.enterAll(h, "a b c d e")
	r.run(1100 * ms)
	r.finish(tickets[0], law.Success)
	r.run(time.Minute)
	r.want("a@1s b@1s c@1.1s d@1.1s e@2s")
}

func TestNobodyLeavesWhileAnyAnswerHasItsHostFrozen(t *testing.T) {
	r, h := newRig(t, gate.Limits{}), newHost(gate.Limits{}, nil)
	r.Freeze(r.now, h, +1)
	r.Freeze(r.now, h, +1)
	r.enter(h, "a")
	for range 2 {
		r.run(sec)
		r.Freeze(r.now, h, -1)
	}
	r.run(0)
	r.want("a@2s")
}

func TestAPauseTooLongToSitOutRefusesCallersUntilAProbeLiftsIt(t *testing.T) {
	r, h := newRig(t, gate.Limits{}), newHost(perSecond(1), nil)
	queued := r.enterAll(h, "first queued")[1]
	r.Pause(r.now, h, r.now+24*time.Hour)
	r.wantRefused(queued, gate.PastMaxHold, gate.Pause)
	for _, served := range []bool{false, true} {
		r.wantRefused(r.enter(h, "early"), gate.PastMaxHold, gate.Pause)
		r.run(3 * time.Minute)
		probe := r.enter(h, "probe")
		r.run(sec)
		r.wantRefused(r.enter(h, "second"), gate.PastMaxHold, gate.Pause)
		r.Hear(r.now, probe, &dialect.Reading{}, served)
	}
	r.enter(h, "after")
	r.want("first@0s probe@3m0s probe@6m1s after@6m2s")
}

func TestASpentScopeDoesNotHoldAnother(t *testing.T) {
	r, h := newRig(t, gate.Limits{}), newHost(gate.Limits{Workers: 1}, nil)
	tickets := r.enterAll(h, "search/1 search/2 repos/1")
	spent := &dialect.Reading{Scope: "search", Quotas: []dialect.Quota{{Limit: 30, Reset: time.Minute}}}
	r.Hear(r.now, tickets[0], spent, true)
	r.finish(tickets[0], law.Success)
	r.finish(tickets[2], law.Success)
	r.wantRefused(r.enter(h, "search/3", deadline(sec)), gate.PastDeadline, gate.Quota)
	if h.Rested(r.now) {
		t.Error("a host with a spent quota may be forgotten")
	}
	r.run(time.Hour)
	r.want("search/1@0s repos/1@0s search/2@1m0s")
}

// downHost returns a host that has failed so often that it is down.
func downHost(r *rig, how law.Kind) *gate.Host {
	h := newHost(gate.Limits{}, new(law.NewHost(law.Options{})))
	for _, ticket := range r.enterAll(h, "1 2 3 4 5 6") {
		r.finish(ticket, how)
	}
	r.granted = nil
	return h
}

func TestAHostThatIsDownGetsOneProbeAtATimeAndThenARamp(t *testing.T) {
	r := newRig(t, gate.Limits{})
	tickets := r.enterAll(downHost(r, law.Failed), "a b c d e")
	r.run(2 * sec)
	r.finish(tickets[0], law.Failed)
	r.run(2 * sec)
	r.finish(tickets[1], law.Success)
	r.run(sec)
	r.want("a@500ms b@3s c@4s d@4s e@4.5s")
}

func TestCallersWaitForAFailingHostUpToMaxHoldAndNotAtAllForAnUnreachableOne(t *testing.T) {
	r := newRig(t, gate.Limits{})
	r.wantRefused(r.enter(downHost(r, law.Unreachable), "a"), gate.HostDown, gate.Outage)

	last := r.enterAll(downHost(r, law.Failed), "probe probe last")[2]
	if r.run(maxHold - ms); last.State != gate.Waiting {
		t.Errorf("in state %d before MaxHold", last.State)
	}
	r.run(ms)
	r.wantRefused(last, gate.HostDown, gate.Outage)
}

func TestAWaitThatBecomesSureWithoutHeadersIsNotSatOutPastMaxHold(t *testing.T) {
	r, h := newRig(t, gate.Limits{}), newHost(gate.Limits{}, nil)
	tickets := r.enterAll(h, "a b")
	daily := dialect.Quota{Limit: 1000, Remaining: 10, Reset: 24 * time.Hour, Refills: true}
	r.Hear(r.now, tickets[0], &dialect.Reading{Quotas: []dialect.Quota{daily}}, true)
	r.finish(tickets[0], law.Success)
	c := r.enter(h, "c")             // waits, since b's answer may bring news
	r.finish(tickets[1], law.Broken) // but b has none
	if r.run(maxHold + sec); c.State == gate.Waiting {
		t.Errorf("still waiting, for %v more", r.Held(r.now, c).Until-r.now)
	}
}
