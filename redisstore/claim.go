package redisstore

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/polite/polite"
)

// keyPrefix starts every key. The braces keep a Store's keys in one slot of a
// cluster, as a script needs. Processes of different releases share these keys,
// so the version must change if their names or contents ever do.
func keyPrefix(name string) string { return "polite:v1:{" + name + "}:" }

// A claim is a polite.Claim arranged as Redis keeps it.
type claim struct {
	scopes [2]scope // all hosts, then the claim's own
	weight int
	probe  bool
}

type scope struct {
	prefix  string
	shared  bool
	workers int
	meters  []meter
}

// A meter is a Rate or a Budget, with what a claim costs it.
type meter struct {
	key, tag string
	gate     polite.Gate
	rate     polite.Rate
	cost     int
}

// newClaim takes the costs apart from c, since a Report has its own.
func newClaim(prefix string, c polite.Claim, rateCost int, budgetCosts []int) *claim {
	cl := &claim{weight: max(c.Weight, 1), probe: c.Probe}
	cl.scopes[0] = scope{prefix: prefix + "all:", shared: true}
	cl.scopes[1] = scope{prefix: prefix + "host:" + c.Host + ":"}
	for i, limits := range [...]polite.Limits{c.Shared, c.PerHost} {
		sc := &cl.scopes[i]
		sc.workers = max(limits.Workers, 0)
		sc.add("rate", polite.GateRate, limits.Rate, rateCost)
		for _, b := range limits.Budgets {
			cost := 0
			if len(budgetCosts) > 0 {
				cost, budgetCosts = budgetCosts[0], budgetCosts[1:]
			}
			sc.add("budget:"+url.QueryEscape(b.Name), polite.GateBudget, b.Rate, cost)
		}
	}
	return cl
}

// maxCharge, in spans of Per, bounds how long one wrong usage report stops a fleet.
const maxCharge = 10

func (sc *scope) add(tag string, gate polite.Gate, r polite.Rate, cost int) {
	if r.N <= 0 || r.Per <= 0 {
		return
	}
	if r.Burst == 1 {
		r.Burst = 0
	}
	if cost/maxCharge >= r.N {
		cost = maxCharge * r.N
	}
	sc.meters = append(sc.meters, meter{key: sc.prefix + tag, tag: tag, gate: gate, rate: r, cost: cost})
}

func (sc *scope) slotsKey() string { return sc.prefix + "slots" }

// meters yields those of both scopes, in the order that the scripts use.
func (c *claim) meters(yield func(*scope, meter) bool) {
	for i := range c.scopes {
		for _, m := range c.scopes[i].meters {
			if !yield(&c.scopes[i], m) {
				return
			}
		}
	}
}

// settles reports whether any meter has a cost.
func (c *claim) settles() bool {
	for _, m := range c.meters {
		if m.cost != 0 {
			return true
		}
	}
	return false
}

// A receipt is the content of Grant.Lease. It carries all that a Report needs,
// since a settlement may come after the slots are freed and forgotten.
type receipt struct {
	lease string
	paid  int64 // Unix microseconds, by the clock of whoever granted it
	local bool  // granted from this process's share, not by Redis
}

func (r receipt) String() string {
	if r.local {
		return fmt.Sprintf("%s@local %d", r.lease, r.paid)
	}
	return r.lease + "@" + strconv.FormatInt(r.paid, 10)
}

// parseReceipt leaves paid at zero for text that it did not write, which makes
// a receipt good for no refund.
func parseReceipt(text string) (r receipt) {
	r.lease, text, _ = strings.Cut(text, "@")
	text, r.local = strings.CutPrefix(text, "local ")
	r.paid, _ = strconv.ParseInt(text, 10, 64)
	return r
}
