package gate_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite/internal/gate"
	"github.com/polite/polite/internal/law"
	"github.com/polite/polite/internal/meter"
	"github.com/polite/polite/internal/quota"
)

const (
	ms      = time.Millisecond
	sec     = time.Second
	start   = time.Hour
	maxHold = 2 * time.Minute
)

func perSecond(n int) gate.Limits { return gate.Limits{Rate: meter.Spec{N: n, Per: sec}} }

func newHost(l gate.Limits, laws *law.Host) *gate.Host {
	h := new(gate.Host)
	h.Init(l, laws)
	return h
}

// A rig owns a Scheduler and its clock, and notes the grants.
type rig struct {
	*gate.Scheduler
	t       *testing.T
	now     time.Duration
	waiting []*gate.Ticket
	granted []string // as "name@time"
}

func newRig(t *testing.T, shared gate.Limits) *rig {
	return &rig{Scheduler: gate.New(shared, maxHold, false), t: t, now: start}
}

// enter makes a Ticket, whose Path is its name, and enters it.
func (r *rig) enter(h *gate.Host, name string, edits ...func(*gate.Ticket)) *gate.Ticket {
	ticket := &gate.Ticket{
		Host: h, Path: name, Weight: 1, Tokens: quota.CostOf(0, 0), Deadline: gate.Never, Wake: make(chan struct{}, 1),
		Price: gate.Price{Edition: [2]int{r.Shared.Edition(), h.Edition()}},
	}
	for _, edit := range edits {
		edit(ticket)
	}
	r.Enter(r.now, ticket)
	r.waiting = append(r.waiting, ticket)
	r.run(0)
	return ticket
}

func priority(n int) func(*gate.Ticket) { return func(t *gate.Ticket) { t.Priority = n } }
func weight(n int) func(*gate.Ticket)   { return func(t *gate.Ticket) { t.Weight = n } }
func cost(n int) func(*gate.Ticket)     { return func(t *gate.Ticket) { t.Price.Costs = []int{n} } }

func deadline(d time.Duration) func(*gate.Ticket) {
	return func(t *gate.Ticket) { t.Deadline = start + d }
}

func (r *rig) enterAll(h *gate.Host, names string) (tickets []*gate.Ticket) {
	for name := range strings.FieldsSeq(names) {
		tickets = append(tickets, r.enter(h, name))
	}
	return tickets
}

// run lets d pass, and calls Dispatch only when the Scheduler asks.
func (r *rig) run(d time.Duration) {
	r.t.Helper()
	for end := r.now + d; ; {
		next := r.Dispatch(r.now)
		r.waiting = slices.DeleteFunc(r.waiting, func(t *gate.Ticket) bool {
			if t.State == gate.Granted {
				r.granted = append(r.granted, fmt.Sprintf("%s@%v", t.Path, (r.now-start).Round(ms)))
			}
			return t.State != gate.Waiting
		})
		if next <= r.now {
			r.t.Fatalf("at %v, Dispatch asks to be called at %v", r.now, next)
		}
		if r.now = min(next, end); next > end {
			return
		}
	}
}

// finish answers a ticket and frees its slots.
func (r *rig) finish(t *gate.Ticket, kind law.Kind) {
	r.Observe(r.now, t, kind, 0)
	r.Release(r.now, t)
	r.run(0)
}

// want checks the grants since it was last called.
func (r *rig) want(grants string) {
	r.t.Helper()
	if got := strings.Join(r.granted, " "); got != grants {
		r.t.Errorf("granted %q, want %q", got, grants)
	}
	r.granted = nil
}

func (r *rig) wantRefused(t *gate.Ticket, reason gate.Reason, cause gate.Cause) {
	r.t.Helper()
	if t.State != gate.Refused || t.Refusal.Reason != reason || t.Refusal.Wait.Cause != cause {
		r.t.Errorf("%s is in state %d with refusal %+v, want reason %d and cause %d", t.Path, t.State, t.Refusal, reason, cause)
	}
}
