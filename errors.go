package polite

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/polite/polite/internal/gate"
)

// The reasons for which a request is refused without being sent.
// Each comes inside an *Error.
var (
	ErrQueueFull   = errors.New("too many callers are waiting")
	ErrWaitTooLong = errors.New("the wait is too long")
	ErrTooCostly   = errors.New("the request costs more than the limit allows")
	ErrHostDown    = errors.New("the host is down")
)

// An Error is a request that the Transport refused, or an attempt that it timed out.
// It never holds a URL or a credential.
//
// A refusal because the wait would pass the context's deadline matches both
// ErrWaitTooLong and context.DeadlineExceeded.
type Error struct {
	Err   error         // one of this package's, a Store's, or context.DeadlineExceeded for a timeout
	Host  string        // as in Stats
	Gate  Gate          // what the request would have waited for, if anything
	Limit string        // the limit that it ran into, or how the host fails, in words and numbers
	Wait  time.Duration // how much longer the wait would have been, or 0 if that is not known

	deadline bool  // it was refused for its context's deadline
	timedOut bool  // it was sent
	retried  bool  // it was sent as often as it will be
	last     error // of the attempt before
}

func (e *Error) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "polite: %s: %v", e.Host, e.Err)
	if e.Wait > 0 && e.Gate == GateOutage {
		fmt.Fprintf(&b, ": the next probe is in %v", rounded(e.Wait))
	} else if e.Wait > 0 {
		fmt.Fprintf(&b, ": %v more at the %s gate", rounded(e.Wait), e.Gate)
	} else if e.Gate != "" && errors.Is(e.Err, ErrWaitTooLong) {
		fmt.Fprintf(&b, " at the %s gate", e.Gate)
	}
	if e.Limit != "" {
		fmt.Fprintf(&b, " (%s)", e.Limit)
	}
	return b.String()
}

// Unwrap returns e.Err.
func (e *Error) Unwrap() error { return e.Err }

// Is matches context.DeadlineExceeded for a refusal that a deadline caused,
// and the error of the attempt before for a retry that was refused.
func (e *Error) Is(target error) bool {
	return e.deadline && target == context.DeadlineExceeded || errors.Is(e.last, target)
}

// Timeout reports whether a deadline or a timeout is the cause, as net.Error does.
func (e *Error) Timeout() bool { return e.deadline || e.timedOut }

// RetryableError tells the AWS SDK whether to retry. That is only worth while for
// a timeout that the Transport could not retry itself.
func (e *Error) RetryableError() bool { return e.timedOut && !e.retried }

// refuse completes and announces the attempt's refusal.
func (a *attempt) refuse(e *Error) error {
	e.Host = a.host.name
	a.emitWait()
	a.emit(Event{Kind: EventRefuse, Gate: e.Gate, Duration: e.Wait, Err: e})
	return e
}

// refusalLocked puts the scheduler's refusal into words.
func (a *attempt) refusalLocked(now time.Duration) *Error {
	why, c := a.ticket.Refusal, &a.t.config
	e := &Error{Err: ErrWaitTooLong, Gate: gates[why.Wait.Cause], Wait: max(0, why.Wait.Until-now)}
	limits, whose := a.own, "the host's "
	if why.Wait.Shared {
		limits, whose = a.shared, "the shared "
	}
	limit := limits.describe(why.Wait)
	if limit != "" {
		limit = whose + limit + "; "
	}

	switch why.Reason {
	case gate.QueueFull:
		e.Err, e.Limit = ErrQueueFull, fmt.Sprintf("%sMaxQueue is %d", whose, why.Limit)
	case gate.TooCostly:
		e.Err, e.Limit = ErrTooCostly, fmt.Sprintf("%sit needs %d, and at most %d is allowed", limit, why.Have, why.Limit)
	case gate.HostDown:
		e.Err, e.Limit = ErrHostDown, a.host.failure
	case gate.PastMaxHold:
		e.Limit = fmt.Sprintf("Pause.Max is %v", c.Pause.Max)
	case gate.PastDeadline:
		e.Limit = fmt.Sprintf("%sMaxWait is %v", limit, c.MaxWait)
		if c.MaxWait == 0 || a.ticket.Deadline < after(a.arrived, c.MaxWait) {
			e.deadline, e.Limit = true, fmt.Sprintf("%sthe context's deadline is in %v", limit, rounded(a.ticket.Deadline-now))
		}
	}
	return e
}

// describe names the configured limit behind a wait, if there is one.
func (l *Limits) describe(w gate.Wait) string {
	switch {
	case w.Cause == gate.Workers && l.Workers > 0:
		return fmt.Sprintf("Workers is %d", l.Workers)
	case w.Cause == gate.Rate && l.Rate.N > 0:
		return fmt.Sprintf("Rate is %v", l.Rate)
	case w.Cause == gate.Budget:
		for _, b := range l.Budgets {
			if b.Name == w.Name {
				return fmt.Sprintf("budget %q is %v", b.Name, b.Rate)
			}
		}
	}
	return ""
}

// rounded returns d to as many digits as a person wants to read.
func rounded(d time.Duration) time.Duration {
	switch {
	case d >= 10*time.Second:
		return d.Round(time.Second)
	case d >= 10*time.Millisecond:
		return d.Round(time.Millisecond)
	}
	return d.Round(time.Microsecond)
}
