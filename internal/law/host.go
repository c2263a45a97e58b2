// Package law decides how hard to press one host, from how it answers.
//
// Each law is a small type with no locks, timers or HTTP in it: observations in,
// a decision out. Times are durations since any fixed start. Host puts them together:
//
//	noise    are these refusals more than this host gives at any load?
//	blame    was it the concurrency or the rate?
//	crowd    did any of those under way get through?
//	ceiling  the concurrency: cut to what was accepted, probe upwards
//	pace     the rate: bisect on a refusal, regrow with time
//	window   or, if waits only end a window, its count: spend it, then step carefully
//	ledger   has pacing saved enough to leave the limit untried for long?
//	trial    did slowing down help? If not, it was noise
//	latency  is there a queue at the server? (opt-in)
//	outage   is the host down?
//	retries  how many retries has its success paid for?
package law

import (
	"math"
	"time"
)

// Never is the time of something that only another event can bring about.
const Never = time.Duration(math.MaxInt64)

// Options are the settings of a Host's laws.
type Options struct {
	Start, Min int // concurrency; a Start of 0 is no limit
	Latency    bool
}

// Given is what the user has said of a host's limits.
type Given struct {
	Workers   int     // 0: no cap
	Trusted   bool    // there is a rate or a budget
	PerSecond float64 // the rate, if it spaces requests evenly
}

// A Stamp records how things stood when a request left.
type Stamp struct {
	seq   uint64
	At    time.Duration
	level int // slots in use, its own included
}

// A Kind is what became of a request.
type Kind uint8

// The kinds of Outcome.
const (
	Unknown     Kind = iota // it says nothing of the host, as when the caller gave up
	Success                 // any answer but the following
	Explained               // a refusal that says nothing of pace, such as a known quota accounts for
	Throttled               // told to slow down
	Busy                    // a bare 503, which may be a limit or an outage
	Failed                  // another 5xx
	TimedOut                // no answer within the attempt's timeout
	Unreachable             // no connection
	Broken                  // any other error
)

// An Outcome is the answer to one request.
type Outcome struct {
	Stamp
	First    Stamp // of the same request's first attempt, if this is a retry
	Kind     Kind
	Wait     time.Duration // imposed by a throttle
	InFlight int           // slots in use, without its own
}

// A Host is all the laws for one host. It is not safe for concurrent use.
type Host struct {
	Given      Given
	options    Options
	seq        uint64
	unanswered int

	outage  outage
	retries retries
	start   ceiling  // growth from Options.Start
	learner *learner // nil while the host refuses nothing
	latency *latency // nil unless asked for
}

// NewHost returns a Host that has learned nothing.
func NewHost(o Options) Host {
	o.Min = max(o.Min, 1)
	h := Host{options: o, start: ceiling{limit: o.Start}}
	if o.Latency {
		h.latency = &latency{min: o.Min}
	}
	return h
}

// Calm reports that no law is at work, and that a success would start none.
func (h *Host) Calm() bool {
	return h.learner == nil && h.latency == nil && h.start.limit == 0 && !h.outage.Down
}

// Workers returns the learned concurrency, or 0 for none.
func (h *Host) Workers() int {
	limit := h.start.limit
	if h.learner != nil {
		limit = lower(limit, h.learner.ceiling.limit)
	}
	if limit == h.Given.Workers { // it is only being watched, to see that it holds
		limit = 0
	}
	if h.latency != nil {
		limit = lower(limit, h.latency.limit)
	}
	return limit
}

// Queueing reports whether it is latency that holds the concurrency down.
func (h *Host) Queueing() bool {
	return h.latency != nil && h.latency.limit > 0 && h.latency.limit == h.Workers()
}

// PerSecond returns the learned rate, or 0 for none.
func (h *Host) PerSecond(now time.Duration) float64 {
	if h.learner == nil {
		return 0
	}
	return h.learner.pace.perSecond(now)
}

// PaceAt returns when the learned rate lets a request leave, after so many attempts of its own.
func (h *Host) PaceAt(now time.Duration, attempts int) time.Duration {
	if h.learner == nil {
		return 0
	}
	if h.learner.stale(now) {
		h.learner = nil
		return 0
	}
	return h.learner.readyAt(now, h.seq, attempts)
}

// Outage reports since when the host has been down, if it is, and when the next
// probe may leave.
func (h *Host) Outage(now time.Duration) Outage { return h.outage.at(now) }

// Sent counts a request as it leaves with level slots in use.
func (h *Host) Sent(now time.Duration, level int) Stamp {
	h.seq++
	h.unanswered++
	s := Stamp{h.seq, now, level}
	h.outage.sent(s)
	h.retries.sent(level)
	if h.learner != nil {
		h.learner.sent(s)
	}
	if h.latency != nil {
		h.latency.sent(s)
	}
	return s
}

// Unsent takes back Sent, for a request that never left.
func (h *Host) Unsent(now time.Duration, s Stamp) {
	h.Observe(now, Outcome{Stamp: s})
	if s.seq == h.seq && h.latency == nil {
		h.seq--
		if h.learner != nil {
			h.learner.pace.next = min(h.learner.pace.next, s.At)
			h.learner.window.sent--
		}
	}
}

// Observe takes in an outcome. Every request that was Sent has one.
func (h *Host) Observe(now time.Duration, o Outcome) {
	h.unanswered--
	probe := o.seq == h.outage.probe
	h.outage.observe(now, o)
	if h.latency != nil {
		h.latency.observe(now, o, h.Given.Workers)
	}
	switch o.Kind {
	case Success:
		h.retries.earn()
		h.start.succeeded(now, o.Stamp, h.seq, h.Given.Workers)
		if h.learner != nil {
			h.learner.succeeded(now, o.Stamp, h.seq, h.Given)
		}
	case Throttled, Busy, TimedOut:
		if probe {
			return // a probe's failure is no sign of load
		}
		if h.learner == nil {
			h.learner = newLearner(now, h.options.Min)
		}
		l := h.learner
		l.refused(now, o, h.seq, h.Given)
		if o.Kind != TimedOut && l.crowd.refused(o.Stamp, h.seq, h.unanswered) {
			l.ceiling.shut(l.crowd.size)
		}
	}
}

// Forget drops what refusals have taught, once they have proved mistaken.
func (h *Host) Forget() { h.learner = nil }

// MayRetry reports whether a failure may be retried, and counts the retry if so.
// While the host is down, or is being slowed for its 503s, the load is already bounded.
func (h *Host) MayRetry(now time.Duration) bool {
	slowed := h.learner != nil && h.learner.active[bare] && h.learner.limiting(now)
	return h.outage.Down || slowed || h.retries.spend(now)
}

// Rested reports whether the Host holds nothing that must be remembered.
func (h *Host) Rested(now time.Duration) bool {
	return !h.Outage(now).Down && (h.learner == nil || h.learner.stale(now) || !h.learner.limiting(now))
}

// lower returns the lower of two limits, where 0 is none.
func lower(a, b int) int {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}
