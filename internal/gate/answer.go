package gate

import (
	"time"

	"github.com/polite/polite/internal/dialect"
	"github.com/polite/polite/internal/law"
)

// Hear takes in what the answer to t says of quotas. If served, a probe has succeeded.
func (s *Scheduler) Hear(now time.Duration, t *Ticket, r *dialect.Reading, served bool) {
	h := t.Host
	if t.Probe && served {
		s.lift(now, t)
	}
	if len(r.Quotas) > 0 {
		var was Wait
		if h.Queued > 0 {
			was = s.Held(now, t)
		}
		h.hear(now, t, r)
		t.lane.probeAt = now + probeEvery
		// Going through the queue is worth it only when a long wait is news.
		if h.Queued > 0 && s.Held(now, t).Until > max(now, was.Until)+time.Second {
			s.screenAll(now, h)
		}
	}
	s.file(now, h)
}

// Observe takes in the outcome of t, once.
func (s *Scheduler) Observe(now time.Duration, t *Ticket, kind law.Kind, wait time.Duration) {
	if t.AnsweredAt != 0 {
		return
	}
	t.AnsweredAt = now
	h := t.Host
	s.landUnheard(now, t)
	for _, c := range [...]*Scope{&s.Shared, &h.Scope} {
		switch kind {
		case law.Success:
			c.ramp.Succeeded(t.Stamp.At)
			c.Tally.Latency.Add(max(0, now-t.LeftAt))
		case law.Throttled, law.Explained:
			c.Tally.Throttle(now)
		case law.TimedOut:
			c.Tally.TimeOut(now)
		case law.Busy, law.Failed, law.Unreachable, law.Broken:
			c.Tally.Fail(now)
		}
	}
	if h.Law != nil {
		var was law.Outage
		if kind != law.Success || !h.Law.Calm() {
			was, h.Law.Given = h.Law.Outage(now), s.given(h)
		}
		h.Law.Observe(now, law.Outcome{Stamp: t.Stamp, First: t.First, Kind: kind, Wait: wait, InFlight: h.InFlight - t.Weight})
		// If it was only a limit, a ramp would hide from the laws how high that is.
		if was.Down && !was.Doubtful && !h.Law.Outage(now).Down {
			h.ramp.Start(max(now, h.hold.until))
		}
	}
	s.file(now, h)
}

// landUnheard counts t as answered, if its answer said nothing of quotas.
// A wait that was only in doubt until then may now be too long.
func (s *Scheduler) landUnheard(now time.Duration, t *Ticket) {
	if t.landed {
		return
	}
	t.land()
	if t.Host.Queued > 0 && s.Held(now, t).Until-now > s.MaxHold {
		s.screenAll(now, t.Host)
	}
}

// given sums up the configured limits that apply to h.
func (s *Scheduler) given(h *Host) (g law.Given) {
	for _, c := range [...]*Scope{&s.Shared, &h.Scope} {
		if c.workers > 0 && (g.Workers == 0 || c.workers < g.Workers) {
			g.Workers = c.workers
		}
		g.Trusted = g.Trusted || c.rate != nil || len(c.budgets) > 0
		if c.even() && (g.PerSecond == 0 || c.rate.PerSecond() < g.PerSecond) {
			g.PerSecond = c.rate.PerSecond()
		}
	}
	return g
}

// Settle adds delta to what a ticket of h paid, at the time given, to the named
// budget, which is shared or h's own.
func (s *Scheduler) Settle(now, paid time.Duration, h *Host, shared bool, name string, delta int) {
	c := &h.Scope
	if shared {
		c = &s.Shared
	}
	if m := c.budget(name); m != nil && delta > 0 {
		m.Spend(now, delta)
	} else if m != nil {
		m.Refund(now, paid, -delta)
	}
	s.file(now, h)
}

// Charge books a request that left without a ticket, as debt on the rates that apply to h.
func (s *Scheduler) Charge(now time.Duration, h *Host) {
	for _, c := range [...]*Scope{&s.Shared, &h.Scope} {
		if c.rate != nil {
			c.rate.Spend(now, 1)
		}
	}
}
