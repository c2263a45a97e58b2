package polite

import (
	"net/http"
	"time"

	"github.com/polite/polite/internal/dialect"
	"github.com/polite/polite/internal/gate"
	"github.com/polite/polite/internal/law"
	"github.com/polite/polite/internal/peek"
	"github.com/polite/polite/internal/quota"
)

const (
	// So much of an error's body is read, for so long, to reach a verdict.
	peekBytes, peekTime = 4 << 10, 500 * time.Millisecond
	// longPause is long enough that someone may wonder why nothing happens.
	longPause = 5 * time.Second
	// statusOverloaded is Anthropic's 503.
	statusOverloaded = 529
)

// retryAfter sees each response first. It reaches a Verdict, starts the pause
// that a throttle asks for, and passes on what the headers say of quotas.
type retryAfter struct {
	t    *Transport
	next http.RoundTripper
}

func (r *retryAfter) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := r.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	a := attemptOf(req)
	var room [dialect.MaxQuotas]dialect.Quota
	reading := dialect.Append(room[:0], resp.StatusCode, resp.Header, time.Now)
	if resp.StatusCode < http.StatusBadRequest {
		a.kind = law.Success
		r.follow(a, resp, &reading)
		return resp, nil
	}

	// The body may yet show that waiting is useless, and a pause cannot be taken
	// back. So none starts until it is read, and nobody leaves in the meantime.
	if r.pauses(a, &reading) {
		all := r.pausesAll(a, resp, &reading)
		r.freeze(a, all, +1)
		defer r.freeze(a, all, -1)
	}
	r.judge(a, resp, &reading)
	a.answered = r.t.now() // reading the body took time
	r.follow(a, resp, &reading)
	return resp, nil
}

// judge completes the reading of an error response, and records what it comes to.
func (r *retryAfter) judge(a *attempt, resp *http.Response, reading *dialect.Reading) {
	classify, status := r.t.config.Classify, resp.StatusCode
	var start []byte
	if !a.bodyless && (classify != nil || dialect.BodyMatters(status)) {
		body := peek.Ahead(resp.Body, peekBytes, peekTime, a.Done())
		resp.Body, start = body, body.Bytes()
		reading.ReadBody(status, resp.Header, start, time.Now)
	}
	v := Verdict{Throttled: reading.Throttled, Final: reading.Final}
	if v.Throttled {
		v.Wait = max(reading.Wait, 0)
	}
	if classify != nil {
		builtin := v
		if v = classify(resp, start, builtin); v.Wait != builtin.Wait {
			reading.Wait, reading.Named = v.Wait, v.Wait > 0
		}
		v.Wait, reading.Throttled, reading.Final = max(v.Wait, 0), v.Throttled, v.Final
	}
	a.verdict = v

	switch {
	case v.Final:
		a.kind, reading.Quotas = law.Success, nil // of the host, it shows only that it is up
		if v.Throttled || status == http.StatusTooManyRequests {
			a.kind = law.Explained
		}
	case v.Throttled && r.t.config.Pause.Scope != PauseNone && quota.Explains(reading, a.ticket.Tokens),
		v.Throttled && reading.Named && v.Wait > r.t.config.Pause.Max:
		a.kind = law.Explained
	case v.Throttled:
		a.kind = law.Throttled
	case status == http.StatusServiceUnavailable || status == statusOverloaded:
		a.kind = law.Busy
	case status >= http.StatusInternalServerError && status != http.StatusNotImplemented:
		a.kind = law.Failed
	default:
		a.kind = law.Success
	}
}

// pauses reports whether a reading calls for a pause. A spent quota needs none,
// since it holds its own callers, for only as long as it must.
func (r *retryAfter) pauses(a *attempt, reading *dialect.Reading) bool {
	if !reading.Throttled || reading.Final || reading.Wait <= 0 || r.t.config.Pause.Scope == PauseNone {
		return false
	}
	if reading.Named {
		return reading.Scope == "" || !quota.Explains(reading, a.ticket.Tokens)
	}
	return !quota.Spent(reading)
}

// pausesAll reports whether that pause holds every host.
func (r *retryAfter) pausesAll(a *attempt, resp *http.Response, reading *dialect.Reading) bool {
	c := &r.t.config
	if !reading.Named || resp.StatusCode >= http.StatusInternalServerError || reading.Wait > c.Pause.Max {
		return false
	}
	return c.Pause.Scope == PauseAll ||
		c.Pause.Scope == PauseAuto && c.Key == nil && (a.shared.Rate.N > 0 || len(a.shared.Budgets) > 0)
}

// scope returns how the scheduler names the attempt's host, or all hosts.
func (a *attempt) scope(all bool) *gate.Host {
	if all {
		return nil
	}
	return &a.host.Host
}

func (r *retryAfter) freeze(a *attempt, all bool, delta int) {
	now := r.t.lock()
	r.t.scheduler.Freeze(now, a.scope(all), delta)
	r.t.unlock(now)
}

// follow tells the scheduler what the response said.
func (r *retryAfter) follow(a *attempt, resp *http.Response, reading *dialect.Reading) {
	t, ticket := r.t, &a.ticket
	pause := r.pauses(a, reading)
	if t.config.Pause.Scope == PauseNone || !pause && len(reading.Quotas) == 0 && !ticket.Probe {
		return
	}
	all := pause && r.pausesAll(a, resp, reading)
	served := a.kind == law.Success && !a.verdict.Final

	now := t.lockLazily(a.answered)
	t.scheduler.Hear(now, ticket, reading, served)
	if pause {
		t.scheduler.Pause(now, a.scope(all), after(now, reading.Wait))
	}
	held := t.scheduler.Held(now, ticket)
	warned := &a.host.warnedUntil
	if held.Shared {
		warned = &t.warnedUntil
	}
	// Each answer of one episode moves its end a little, which is not news.
	news := held.Until > now && (pause || held.Until-now >= longPause) &&
		(*warned <= now || held.Until-*warned >= longPause)
	if news {
		*warned = held.Until
	}
	t.unlock(now)

	a.held = true
	if !pause && !reading.Named { // a bucket has room long before its reset
		a.verdict.Wait = min(a.verdict.Wait, max(0, held.Until-now))
	}
	if pause {
		a.report(Report{Pause: reading.Wait, PauseAll: all})
	} else if ticket.Probe && served {
		a.report(Report{Resume: true})
	}
	if news {
		a.emit(Event{Kind: EventPause, Gate: gates[held.Cause], Duration: held.Until - now, Status: resp.StatusCode})
	}
}
