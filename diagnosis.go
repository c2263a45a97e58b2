package polite

import (
	"cmp"
	"fmt"
	"time"

	"github.com/polite/polite/internal/gate"
	"github.com/polite/polite/internal/tally"
)

// A Diagnosis names what is holding the work back now.
type Diagnosis struct {
	Bottleneck Bottleneck
	Advice     string // one plain sentence, with the remedy; its wording may change
}

// String returns the advice.
func (d Diagnosis) String() string { return d.Advice }

// A Bottleneck is what holds the work back. More may be added.
type Bottleneck string

// The bottlenecks.
const (
	BottleneckNone       Bottleneck = "none"        // the caller offers too little work
	BottleneckRate       Bottleneck = "rate"        // a configured Rate
	BottleneckBudget     Bottleneck = "budget"      // a configured Budget
	BottleneckWorkers    Bottleneck = "workers"     // a configured Workers
	BottleneckThrottling Bottleneck = "throttling"  // the provider: a pause, a quota or a learned limit
	BottleneckPool       Bottleneck = "pool"        // the base transport's connection pool
	BottleneckSlowServer Bottleneck = "slow-server" // answers take far longer than they did
	BottleneckOpenBodies Bottleneck = "open-bodies" // response bodies are neither read nor closed
	BottleneckOutage     Bottleneck = "outage"      // the host is down, or fails most attempts
	BottleneckStore      Bottleneck = "store"       // Config.Store is slow to answer
)

const (
	// binding is the share of the time in which somebody must wait for a limit to bind.
	binding = 0.25
	// troubled is a share of attempts that is too many to be throttled, or to time out.
	troubled = 0.1
	// failing is the share of failed attempts at which nothing else matters.
	failing = 0.5
	// slowStore is longer than a Store on the same network takes to answer.
	slowStore = 5 * time.Millisecond
	// slowdown times the usual latency is a slow server.
	slowdown = 3
	// neglected is how long a body must lie unread, or a request unanswered, to look stuck.
	neglected = 2 * time.Second
	// reached is the share of a Rate at which more workers would not help.
	reached = 0.9
)

var idle = Diagnosis{BottleneckNone, "Nothing is holding requests back: to go faster, offer more of them at once."}

// slots is what the slots in use are doing.
type slots struct {
	used, unread, unanswered int // the last two for a suspiciously long time
	oldestBody               time.Duration
}

func (s *slots) add(now time.Duration, h *host) {
	if h.InFlight == 0 {
		return
	}
	usual := h.Tally.Latency.Quantile(.99)
	for ticket := range h.Flying() {
		s.used += ticket.Weight
		if ticket.AnsweredAt != 0 {
			s.oldestBody = max(s.oldestBody, now-ticket.AnsweredAt)
		} else if usual > 0 && now-ticket.LeftAt > max(neglected, slowdown*usual) {
			s.unanswered += ticket.Weight
		}
		if since := ticket.Holder.IdleSince(); since != 0 && now-since >= neglected {
			s.unread += ticket.Weight
		}
	}
}

// diagnoseLocked explains the waits in c, which is h or is all hosts with h the busiest.
// A limit that binds is often a symptom, so the causes that are faults come first.
func (t *Transport) diagnoseLocked(now time.Duration, c *gate.Scope, h *host, s slots) Diagnosis {
	recent := c.Tally.Recent(now)
	cause := t.bindingCause(recent, c, h)
	poolQueues, poolDials := h.pool.trouble(now)
	paused := max(h.PausedUntil(), t.scheduler.Shared.PausedUntil()) - now
	unlimited := cause == gate.None || cause == gate.Workers // by anything that paces

	switch {
	case h.Law != nil && h.Law.Outage(now).Down:
		return Diagnosis{BottleneckOutage, fmt.Sprintf("%s has been down for %v and gets only probes: work resumes by itself when it answers.",
			h.name, rounded(now-h.Law.Outage(now).Since))}
	case paused > 0:
		return throttling(h, fmt.Sprintf("has asked for a pause, with %v to go", rounded(paused)))
	case unlimited && s.unread > 0 && 2*s.unread >= s.used:
		return Diagnosis{BottleneckOpenBodies, fmt.Sprintf("%d of %d slots are held by response bodies that nobody is reading, one for %v: close every resp.Body.",
			s.unread, s.used, rounded(s.oldestBody))}
	case poolQueues:
		return Diagnosis{BottleneckPool, fmt.Sprintf("Requests to %s queue for a connection: set the base transport's MaxConnsPerHost to 0, or to the number of workers.", h.name)}
	case recent.TimedOut >= troubled:
		return Diagnosis{BottleneckSlowServer, fmt.Sprintf("%s often fails to answer within the AttemptTimeout of %v: raise that if its calls really take so long.", h.name, t.config.AttemptTimeout)}
	case cause == gate.Learned && h.Law != nil && h.Law.Queueing(),
		unlimited && (c.Tally.Latency.Slowdown() >= slowdown || s.unanswered > 0 && 2*s.unanswered >= s.used):
		return Diagnosis{BottleneckSlowServer, fmt.Sprintf("%s is answering far more slowly than it can: more workers would only add to its load, so wait, or give it more capacity.", h.name)}
	case cause == gate.Quota:
		return throttling(h, "reports that its quota is used up")
	case cause == gate.Pause, cause == gate.Learned, recent.Throttled >= troubled:
		own := h.Tally.Recent(now)
		return throttling(h, fmt.Sprintf("lets through only about %.3g requests a second", own.PerSecond*max(0, 1-own.Throttled)))
	case unlimited && recent.Failed >= failing:
		return Diagnosis{BottleneckOutage, fmt.Sprintf("Most attempts at %s fail, and are retried where that is safe: look at the errors that come back.", h.name)}
	case cause == gate.Store, unlimited && t.scheduler.StoreTakes() > max(slowStore, c.Tally.Latency.Quantile(.5)):
		return Diagnosis{BottleneckStore, "Requests are waiting for the Store to answer: move it closer, or lighten its load."}
	case unlimited && poolDials:
		return Diagnosis{BottleneckPool, fmt.Sprintf("Most requests to %s dial a new connection: keep keep-alives on, raise MaxIdleConnsPerHost and MaxIdleConns to the number of workers, and read each body to its end.", h.name)}
	}
	return t.blameLimit(cause, recent, c, h)
}

func throttling(h *host, how string) Diagnosis {
	return Diagnosis{BottleneckThrottling, fmt.Sprintf("%s %s: only a higher limit from the provider will make this faster.", h.name, how)}
}

// bindingCause returns what callers have mostly waited for, if they have waited much.
func (t *Transport) bindingCause(recent tally.Recent, c *gate.Scope, h *host) gate.Cause {
	most, total := gate.None, 0.0
	for cause, share := range recent.Stood {
		if total += share; share > recent.Stood[most] {
			most = gate.Cause(cause)
		}
	}
	// A rate spaces out the slots that come free together, and so can seem to be
	// the wait when it is not being reached; and the other way about.
	given, _ := t.rateFor(c, h)
	rate := given.perSecond()
	switch {
	case total < binding && h.Queued > 0:
		return t.scheduler.WaitingFor(&h.Host)
	case total < binding:
		return gate.None
	case (most == gate.Workers || most == gate.Learned) && rate > 0 && recent.PerSecond >= reached*rate:
		return gate.Rate
	case most == gate.Rate && recent.PerSecond < reached*rate && recent.Stood[gate.Workers] >= 1-reached:
		return gate.Workers
	}
	return most
}

// rateFor returns the Rate that applies to c, which is h or is all hosts, and its field.
func (t *Transport) rateFor(c *gate.Scope, h *host) (Rate, string) {
	own, shared := h.limits.Rate, t.shared.Rate
	if c == &h.Scope && own.N > 0 && (shared.N == 0 || own.perSecond() < shared.perSecond()) {
		return own, "The Rate for " + h.name
	}
	return shared, "The shared Rate"
}

// blameLimit advises on a configured limit.
func (t *Transport) blameLimit(cause gate.Cause, recent tally.Recent, c *gate.Scope, h *host) Diagnosis {
	rate, field := t.rateFor(c, h)
	switch cause {
	case gate.Rate:
		if rate.N == 0 {
			rate, field = t.rateFor(&h.Scope, h)
		}
		return Diagnosis{BottleneckRate, fmt.Sprintf("%s, %v, is the limit: raise it if the provider allows more.", field, rate)}
	case gate.Budget:
		w := gate.Wait{Cause: gate.Budget, Name: h.Budget}
		limit := cmp.Or(h.limits.describe(w), t.shared.describe(w), "budget is spent")
		return Diagnosis{BottleneckBudget, fmt.Sprintf("The %s, and that is the limit: raise it if the provider allows more, or make requests cheaper.", limit)}
	case gate.Workers:
		field, workers := "Workers", t.shared.Workers
		if own := t.hostWorkers(h.limits); own > 0 && (workers == 0 || !h.InLine) {
			field, workers = "PerHost.Workers for "+h.name, own
		}
		remedy := "raise it if the server can take more"
		if rate.N > 0 && recent.PerSecond > 0 {
			// A slot is held until its body ends, which can be long after the headers.
			held := time.Duration(float64(workers) / recent.PerSecond * float64(time.Second))
			remedy = fmt.Sprintf("reaching %v takes about %d", rate, WorkersFor(rate, max(held, c.Tally.Latency.Quantile(.95))))
		}
		return Diagnosis{BottleneckWorkers, fmt.Sprintf("%s is %d, and all are busy: %s.", field, workers, remedy)}
	}
	return idle
}
