package gate

import (
	"slices"
	"time"

	"github.com/polite/polite/internal/law"
	"github.com/polite/polite/internal/meter"
	"github.com/polite/polite/internal/tally"
)

// Limits are the ceilings on a Scope. Zero sets none.
type Limits struct {
	Workers, MaxQueue int
	Rate              meter.Spec
	Budgets           []meter.Spec
}

// A Scope is a set of limits and their use: one host's, or those that all share.
type Scope struct {
	InFlight, Queued int // slots, and tickets
	Tally            tally.Tally

	shared            bool
	workers, maxQueue int
	rate              *meter.Meter
	budgets           []*meter.Meter
	edition           int // of budgets

	hold   hold
	frozen int // answers that may start a pause are being read
	ramp   law.Ramp
	store  Wait // the fleet's store said to wait

	cause   Cause         // why those queued are waiting
	counted time.Duration // their waits are in Tally up to here
}

// Edition counts the changes to the Scope's budgets.
func (c *Scope) Edition() int { return c.edition }

// PausedUntil returns when the latest pause ends.
func (c *Scope) PausedUntil() time.Duration { return c.hold.until }

// setLimits keeps what has been spent, and reports whether prices have changed.
func (c *Scope) setLimits(now time.Duration, l Limits) (repriced bool) {
	change := func(m *meter.Meter, spec meter.Spec) *meter.Meter {
		switch {
		case spec.N == 0:
			return nil
		case m == nil:
			return meter.New(spec)
		}
		return m.Change(now, spec)
	}
	var budgets []*meter.Meter
	for _, spec := range l.Budgets {
		budgets = append(budgets, change(c.budget(spec.Name), spec))
	}
	if repriced = len(budgets)+len(c.budgets) > 0; repriced {
		c.edition++
	}
	c.workers, c.maxQueue, c.rate, c.budgets = l.Workers, l.MaxQueue, change(c.rate, l.Rate), budgets
	return repriced
}

func (c *Scope) budget(name string) *meter.Meter {
	if i := slices.IndexFunc(c.budgets, func(m *meter.Meter) bool { return m.Name == name }); i >= 0 {
		return c.budgets[i]
	}
	return nil
}

// costs returns the Scope's part of a list of costs.
func (c *Scope) costs(all []int) []int {
	if c.shared {
		return all[:len(c.budgets)]
	}
	return all[len(all)-len(c.budgets):]
}

// even reports whether a rate spaces the Scope's requests evenly.
func (c *Scope) even() bool { return c.rate != nil && c.rate.Even() }

// wait extends w by what the Scope makes t wait for. Unless paced, a pause ends by a ramp.
func (c *Scope) wait(now time.Duration, t *Ticket, slack time.Duration, paced bool, w *Wait) {
	if c.hold.until > now && !t.Probe {
		w.extend(c.hold.until, Pause, c.shared, "")
		return
	}
	switch {
	case c.frozen > 0:
		w.extend(Never, Pause, c.shared, "")
		return
	case c.workers > 0 && c.InFlight+t.Weight > c.workers:
		w.extend(Never, Workers, c.shared, "")
		return
	case !paced:
		w.extend(c.ramp.ReadyAt(now), Pause, c.shared, "")
	}
	w.extend(c.store.Until, c.store.Cause, c.shared, "")
	if c.rate != nil {
		w.extend(c.rate.ReadyAt(now, 1, slack), Rate, c.shared, "")
	}
	for i, cost := range c.costs(t.Price.Costs) {
		if m := c.budgets[i]; cost > 0 {
			w.extend(m.ReadyAt(now, cost, slack), Budget, c.shared, m.Name)
		}
	}
	if w.Cause == Budget && w.Until > now && w.Name != "" {
		t.Host.Budget = w.Name
	}
}

// exceeded returns a Refusal if t is more than the Scope could ever allow.
func (c *Scope) exceeded(t *Ticket) *Refusal {
	if c.workers > 0 && t.Weight > c.workers {
		return &Refusal{TooCostly, Wait{Cause: Workers, Shared: c.shared}, t.Weight, c.workers}
	}
	for i, cost := range c.costs(t.Price.Costs) {
		if m := c.budgets[i]; cost > m.N {
			return &Refusal{TooCostly, Wait{Cause: Budget, Shared: c.shared, Name: m.Name}, cost, m.N}
		}
	}
	return nil
}

// rest takes away the credit that budgets keep only while somebody waits.
func (c *Scope) rest(now time.Duration) {
	if c.Queued == 0 {
		for _, m := range c.budgets {
			m.Rest(now)
		}
	}
}

func (c *Scope) pay(now time.Duration, t *Ticket) {
	c.InFlight += t.Weight
	c.ramp.Sent(now, 1)
	c.Tally.Send(now, 1)
	if t.Attempts > 0 {
		c.Tally.Retried++
	}
	if c.rate != nil {
		c.rate.Spend(now, 1)
	}
	for i, cost := range c.costs(t.Price.Costs) {
		c.budgets[i].Spend(now, cost)
	}
}

// refund takes back pay, but for the slots, and for budgets unless they are as priced.
func (c *Scope) refund(now time.Duration, t *Ticket, priced bool) {
	c.ramp.Sent(t.Stamp.At, -1)
	c.Tally.Send(now, -1)
	if t.Attempts > 0 {
		c.Tally.Retried--
	}
	if c.rate != nil {
		c.rate.Refund(now, t.Stamp.At, 1)
	}
	if priced {
		for i, cost := range c.costs(t.Price.Costs) {
			c.budgets[i].Refund(now, t.Stamp.At, cost)
		}
	}
}

// Paid reports whether nothing is owed to the configured rate and budgets.
func (c *Scope) Paid(now time.Duration) bool {
	return (c.rate == nil || c.rate.Rested(now)) &&
		!slices.ContainsFunc(c.budgets, func(m *meter.Meter) bool { return !m.Rested(now) })
}

// count brings the Tally up to now. It comes before any change to Queued or cause.
func (c *Scope) count(now time.Duration, cause Cause) {
	if c.Queued > 0 && now > c.counted {
		c.Tally.Wait(c.counted, now, int(cause), c.Queued)
	}
	c.counted = now
}
