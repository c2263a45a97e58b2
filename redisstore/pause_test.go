package redisstore

import (
	"testing"
	"time"

	"github.com/polite/polite"
)

func TestPauseHoldsItsScope(t *testing.T) {
	b := newBench(t)
	s, peer := b.store(), b.store()
	here, there := polite.Claim{Host: "here"}, polite.Claim{Host: "there"}
	g := granted(t, s, here)

	s.Report(polite.Report{Claim: here, Lease: g.Lease, Pause: time.Minute})
	s.Report(polite.Report{Claim: here, Lease: g.Lease, Pause: time.Second})
	if g := refused(t, peer, here, polite.GatePause); g.Wait != time.Minute || g.Shared {
		t.Errorf("got %+v, want the longer pause, for one host", g)
	}
	granted(t, peer, there)

	s.Report(polite.Report{Claim: here, Lease: g.Lease, Pause: time.Second, PauseAll: true})
	if g := refused(t, peer, there, polite.GatePause); g.Wait != time.Second || !g.Shared {
		t.Errorf("got %+v, want a second for all hosts", g)
	}
	b.sleep(time.Second)
	granted(t, peer, there)
	refused(t, peer, here, polite.GatePause)
}

func TestPauseDoesNotEndInABurst(t *testing.T) {
	b := newBench(t)
	s, c := b.store(), polite.Claim{Host: "h", PerHost: polite.Limits{Rate: polite.Rate{N: 60, Per: time.Minute, Burst: 30}}}
	s.Report(polite.Report{Claim: c, Lease: granted(t, s, c).Lease, Pause: time.Minute, PauseAll: true})
	b.sleep(time.Minute)
	if got := b.burst(s, c); got != 1 {
		t.Errorf("%d went as the pause ended, want 1", got)
	}
	b.sleep(5 * time.Second)
	c.Host = "new"
	if got := b.burst(s, c); got != 6 {
		t.Errorf("%d went to another host five seconds later, want 6", got)
	}
}

func TestResumeLiftsOnlyWhatTheProbeWentThrough(t *testing.T) {
	b := newBench(t)
	s, c, probe := b.store(), polite.Claim{Host: "h"}, polite.Claim{Host: "h", Probe: true}
	g := granted(t, s, c)
	s.Report(polite.Report{Claim: c, Lease: g.Lease, Pause: time.Hour})

	early := granted(t, s, probe)
	b.sleep(time.Second)
	s.Report(polite.Report{Claim: c, Lease: g.Lease, Pause: time.Hour})
	s.Report(polite.Report{Claim: probe, Lease: early.Lease, Resume: true})
	refused(t, s, c, polite.GatePause)

	s.Report(polite.Report{Claim: probe, Lease: granted(t, s, probe).Lease, Resume: true})
	granted(t, b.store(), c)
}
