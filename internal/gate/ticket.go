package gate

import (
	"time"

	"github.com/polite/polite/internal/law"
	"github.com/polite/polite/internal/quota"
	"github.com/polite/polite/internal/tally"
)

// A Ticket is one attempt's way through a Scheduler. Its owner fills in the
// exported fields down to Holder before Enter; the rest are the Scheduler's answers.
type Ticket struct {
	Host     *Host
	Path     string // predicts which of the host's quotas it draws on
	Priority int
	Weight   int
	Attempts int       // that its request has had
	First    law.Stamp // of the first of those
	Arrival  int64     // its place in the order of arrival; 0: last. A retry may take over an earlier ticket's
	Price    Price
	Tokens   quota.Cost
	Deadline time.Duration   // when its caller stops waiting, or Never
	Done     <-chan struct{} // closed if its caller has given up
	Wake     chan struct{}   // of capacity 1; needed once it is Waiting, to be told of changes

	// Holder is for the owner, to reach its own record from Host.Flying.
	Holder interface{ IdleSince() time.Duration }

	State   State
	Probe   bool     // it goes through a hold, to see whether the hold is right
	Cause   Cause    // what it last waited for
	Refusal *Refusal // if it is Refused
	Stamp   law.Stamp

	LeftAt     time.Duration // when it was granted, or cleared by the store
	AnsweredAt time.Duration // when its outcome was observed, or 0

	place
	lane   *lane
	mark   quota.Mark
	landed bool // its lane no longer awaits its answer
	asking bool // the store has yet to answer for it
}

// A Price is what a Ticket costs in each budget.
type Price struct {
	Costs   []int  // the shared budgets, then its host's
	Edition [2]int // of the shared budgets and of its host's
}

// A State is how far a Ticket has come.
type State uint8

// The states.
const (
	Idle    State = iota // it holds nothing: not yet entered, cancelled or released
	Waiting              // in a queue
	Granted              // it has paid, and holds its slots
	Refused
)

// A Cause is what a Ticket waits for.
type Cause uint8

// The causes.
const (
	None Cause = iota
	Workers
	Rate
	Budget
	Pause
	Quota
	Learned
	Outage
	Store
)

var _ [tally.Causes - 1 - Store]struct{} // a Tally has room for each

// A Refusal says why a Ticket will not be granted.
type Refusal struct {
	Reason Reason
	Wait   Wait
	Have   int // the cost or weight that is too high, or the length of the queue
	Limit  int
}

// A Reason is a kind of Refusal.
type Reason uint8

// The reasons.
const (
	QueueFull Reason = iota
	TooCostly
	HostDown
	PastDeadline // the wait is sure to pass the Ticket's Deadline
	PastMaxHold  // the server imposes a wait that is longer than is sat out
)

// Never is the time of something that only another event can bring about.
const Never = law.Never

// A Wait is until when, and for what, something cannot go.
type Wait struct {
	Until  time.Duration
	Cause  Cause
	Shared bool   // the limit is on all hosts
	Name   string // of a budget, or of a quota's scope
}

// extend makes w the longer of itself and the given wait.
func (w *Wait) extend(until time.Duration, cause Cause, shared bool, name string) {
	if until > w.Until {
		*w = Wait{until, cause, shared, name}
	}
}

func (t *Ticket) cancelled() bool {
	select {
	case <-t.Done:
		return true
	default:
		return false
	}
}

func (t *Ticket) wake() {
	select {
	case t.Wake <- struct{}{}:
	default:
	}
}
