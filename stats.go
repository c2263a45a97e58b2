package polite

import (
	"cmp"
	"slices"
	"time"

	"github.com/polite/polite/internal/dialect"
	"github.com/polite/polite/internal/gate"
)

// maxStatsHosts keeps Stats cheap however many hosts there are.
const maxStatsHosts = 100

// Stats is a snapshot of a Transport, fit for JSON and expvar.
type Stats struct {
	Activity // of all hosts together, with the limits that they share

	// Hosts holds the busiest hosts, at most 100, by key or by the key's short hash.
	// An idle host is forgotten after a minute or two, and its counts start again.
	Hosts     map[string]Activity
	HostCount int

	StoreDown bool // Config.Store was cut off when it was last asked
}

// Activity is the state of one host, or of all of them.
type Activity struct {
	Diagnosis Diagnosis

	InFlight int // slots in use
	Queued   int // callers waiting
	Limits   []Limit

	PerSecond     float64       // attempts sent, over the last 5 to 10 seconds, or longer if they are few
	P50, P95, P99 time.Duration // from sending to the headers of a success, over the last thousand or two

	// Attempts, and how many of them were throttled, failed, or were retries.
	Sent, Throttled, Failed, Retries int64
	Refused                          int64 // never sent

	Waited     map[Gate]time.Duration // summed over callers
	Paused     time.Duration          // what remains of a pause
	OldestBody time.Duration          // the age of the oldest response body that is still open
}

// A Limit is one limit in force.
type Limit struct {
	Gate   Gate // GateWorkers, GateRate, GateBudget or GateQuota
	Source Source
	Name   string `json:",omitempty"` // of a budget; of a quota, its unit after any scope, as in "search/requests"

	Workers   int     `json:",omitempty"` // for GateWorkers
	PerSecond float64 `json:",omitempty"` // for GateRate and GateBudget

	// For GateQuota. Size and Reset are 0 if the server does not say.
	Size, Remaining int64         `json:",omitempty"`
	Reset           time.Duration `json:",omitempty"`
}

// A Source is where a Limit came from.
type Source string

// The sources.
const (
	SourceConfigured Source = "configured" // Config, its defaults, or SetLimits
	SourceHeader     Source = "header"     // the server's quota headers
	SourceLearned    Source = "learned"    // the server's refusals, or Adaptive.Start
	SourceLatency    Source = "latency"    // learned from its latency, under Adaptive.Latency
)

var unitNames = [...]string{
	dialect.Requests: "requests", dialect.Tokens: "tokens",
	dialect.InputTokens: "input-tokens", dialect.OutputTokens: "output-tokens",
}

// Stats returns what the Transport is doing, and what it is waiting for.
func (t *Transport) Stats() Stats {
	now := t.lock()
	defer t.unlock(now)
	t.reapLocked(now)
	t.hosts.sweep(now)
	t.scheduler.Count(now, nil)
	s := Stats{Activity: activity(now, &t.scheduler.Shared), Hosts: map[string]Activity{}, HostCount: len(t.hosts.byKey), StoreDown: t.storeDown}
	s.Limits = configured(t.shared, t.shared.Workers)

	var busiest []*host
	var all slots
	for _, h := range t.hosts.byKey {
		all.add(now, h)
		if len(busiest) < maxStatsHosts || busier(h, busiest[maxStatsHosts-1]) < 0 {
			i, _ := slices.BinarySearchFunc(busiest, h, busier)
			busiest = slices.Insert(busiest[:min(len(busiest), maxStatsHosts-1)], i, h)
		}
	}
	for _, h := range busiest {
		s.Hosts[h.name] = t.hostActivityLocked(now, h)
	}
	s.OldestBody, s.Diagnosis = all.oldestBody, idle
	if len(busiest) > 0 {
		if h := busiest[0]; h.InLine {
			s.Diagnosis = t.diagnoseLocked(now, &t.scheduler.Shared, h, all)
		} else {
			s.Diagnosis = s.Hosts[h.name].Diagnosis
		}
	}
	return s
}

func busier(a, b *host) int {
	return cmp.Or(cmp.Compare(b.Queued, a.Queued), cmp.Compare(b.InFlight, a.InFlight),
		cmp.Compare(b.usedAt, a.usedAt), cmp.Compare(a.name, b.name))
}

func activity(now time.Duration, c *gate.Scope) Activity {
	n := &c.Tally
	a := Activity{
		InFlight: c.InFlight, Queued: c.Queued, PerSecond: n.Recent(now).PerSecond,
		P50: n.Latency.Quantile(.5), P95: n.Latency.Quantile(.95), P99: n.Latency.Quantile(.99),
		Sent: n.Sent, Throttled: n.Throttled, Failed: n.Failed, Retries: n.Retried, Refused: n.Refused,
		Waited: map[Gate]time.Duration{}, Paused: max(0, c.PausedUntil()-now),
	}
	for cause, d := range n.Waited {
		if d > 0 && gates[cause] != "" {
			a.Waited[gates[cause]] = d
		}
	}
	return a
}

func (t *Transport) hostActivityLocked(now time.Duration, h *host) Activity {
	t.scheduler.Count(now, &h.Host)
	var own slots
	own.add(now, h)
	a := activity(now, &h.Scope)
	a.OldestBody, a.Diagnosis = own.oldestBody, t.diagnoseLocked(now, &h.Scope, h, own)
	a.Paused = max(a.Paused, t.scheduler.Shared.PausedUntil()-now)

	a.Limits = configured(h.limits, t.hostWorkers(h.limits))
	for scope, q := range h.Quotas(now) {
		if scope != "" {
			scope += "/"
		}
		a.Limits = append(a.Limits, Limit{
			Gate: GateQuota, Source: SourceHeader, Name: scope + unitNames[q.Unit],
			Size: max(q.Limit, 0), Remaining: q.Remaining, Reset: max(q.Reset, 0),
		})
	}
	if h.Law == nil {
		return a
	}
	if rate := h.Law.PerSecond(now); rate > 0 {
		a.Limits = append(a.Limits, Limit{Gate: GateRate, Source: SourceLearned, PerSecond: rate})
	}
	if workers := h.Law.Workers(); h.Law.Queueing() {
		a.Limits = append(a.Limits, Limit{Gate: GateWorkers, Source: SourceLatency, Workers: workers})
	} else if workers > 0 {
		a.Limits = append(a.Limits, Limit{Gate: GateWorkers, Source: SourceLearned, Workers: workers})
	}
	return a
}

func configured(l *Limits, workers int) (limits []Limit) {
	if workers > 0 {
		limits = append(limits, Limit{Gate: GateWorkers, Source: SourceConfigured, Workers: workers})
	}
	if l.Rate.N > 0 {
		limits = append(limits, Limit{Gate: GateRate, Source: SourceConfigured, PerSecond: l.Rate.perSecond()})
	}
	for _, b := range l.Budgets {
		limits = append(limits, Limit{Gate: GateBudget, Source: SourceConfigured, Name: b.Name, PerSecond: b.Rate.perSecond()})
	}
	return limits
}
