// Package meter holds spending to a rate: at most N in any span of Per.
//
// Times are durations since any fixed start, and must never go backwards, or the
// bucket would mint tokens. A Meter is not safe for concurrent use.
package meter

import (
	"math"
	"time"

	"golang.org/x/time/rate"
)

const (
	// keptShare of N is the credit that a budget may earn while another limit is the
	// wait. Without it, two limits that take turns to bind each lose what the other earns.
	keptShare = 0.05
	// maxCharge, in spans of Per, bounds the debt that one wrong usage report can cause.
	maxCharge = 10
	// forever is where times saturate, far enough from overflow that two can be added.
	forever = math.MaxInt64 / 4
)

// origin turns durations into the times that package rate wants.
var origin = time.Now()

// A Spec describes a Meter.
type Spec struct {
	Name   string
	N      int
	Per    time.Duration
	Burst  int
	Budget bool // costs vary, so it may keep a little credit
}

// A Meter is a token bucket that is asked first and charged afterwards, so that
// several can be paid at one instant and a dear request needs no saving up for.
// Nobody waits inside the bucket, and so a cancellation has nothing to undo.
type Meter struct {
	Spec
	perSecond float64
	kept      int
	bucket    *rate.Limiter // holds N when nothing is owed
	clearAt   time.Duration // when it was last seen to owe nothing
	log       window        // unused if spacing alone keeps the promise

	// Under a rate that does not bind, each charge is paid off before the next is
	// asked about. So the latest is booked only when it matters.
	unbooked   int
	unbookedAt time.Duration
	clearBy    time.Duration // when it is sure to owe nothing
}

// New returns a Meter that owes nothing. N and Per must be positive.
func New(spec Spec) *Meter {
	m := &Meter{Spec: spec, perSecond: float64(spec.N) / spec.Per.Seconds(), clearAt: -1}
	m.bucket = rate.NewLimiter(rate.Limit(m.perSecond), spec.N)
	if spec.Budget && spec.Burst <= 1 {
		m.kept = int(keptShare * float64(spec.N))
	}
	return m
}

// PerSecond returns the rate.
func (m *Meter) PerSecond() float64 { return m.perSecond }

// Even reports whether the Meter spaces everything evenly.
func (m *Meter) Even() bool { return m.Burst <= 1 && m.kept == 0 }

func (m *Meter) owed(now time.Duration) float64 {
	if now > m.clearBy {
		return 0
	}
	m.book()
	return float64(m.N) - m.bucket.TokensAt(origin.Add(now))
}

// credit is the most that may be owed when cost is spent.
func (m *Meter) credit(cost int) float64 { return float64(max(m.Burst-cost, m.kept)) }

// span is the time that it takes to earn n.
func (m *Meter) span(n float64) time.Duration {
	return time.Duration(math.Round(min(n/m.perSecond*1e9, forever)))
}

// ReadyAt returns when cost may be spent, which is not after now if it may be
// at once. It runs ahead of the rate by up to slack, to make up for late timers.
func (m *Meter) ReadyAt(now time.Duration, cost int, slack time.Duration) time.Duration {
	owed := m.owed(now)
	if owed <= 0 {
		m.clearAt = now
	}
	at := now + m.span(owed-m.credit(cost))
	if !m.Even() {
		room := 1 // a paced budget may overshoot by one request, or dear ones would idle it
		if m.Burst > 1 {
			room = cost
		}
		at = max(at, m.log.fallsTo(now, m.Per, m.N-room))
	}
	return at - slack
}

// ReadyAfter returns the earliest that cost could be spent, if nothing is before
// resume and ahead goes first.
func (m *Meter) ReadyAfter(now, resume time.Duration, ahead, cost int) time.Duration {
	return max(m.ReadyAt(now, cost, 0), resume+m.span(m.owed(resume)+float64(ahead)-m.credit(cost)))
}

// Spend charges n, whether or not the Meter is ready.
func (m *Meter) Spend(now time.Duration, n int) {
	if n/maxCharge > m.N {
		n = maxCharge * m.N
	}
	m.charge(now, n)
	if m.Even() {
		m.clearAt = now // the gap before this has been sat out, and cannot be given back
	} else {
		m.log.add(now, m.Per, n)
	}
}

func (m *Meter) charge(now time.Duration, n int) {
	if n <= 0 {
		return
	}
	if now <= m.clearBy {
		m.book()
	}
	m.unbooked, m.unbookedAt = n, now
	m.clearBy = min(max(m.clearBy, now), forever) + m.span(float64(n)) + 1
}

// book puts the latest charge in the bucket: in pieces, since that refuses more than its size.
func (m *Meter) book() {
	for ; m.unbooked > 0; m.unbooked -= m.N {
		m.bucket.ReserveN(origin.Add(m.unbookedAt), min(m.unbooked, m.N))
	}
}

// Refund gives back n of what was spent at paid. If the bucket has been full
// since, the overpayment delayed nobody, and to return it would be to add to the limit.
func (m *Meter) Refund(now, paid time.Duration, n int) {
	m.log.remove(paid, n)
	if m.clearAt <= paid {
		m.book()
		m.bucket.ReserveN(origin.Add(now), -n)
	}
}

// Rest takes away the credit kept while nobody was waiting.
func (m *Meter) Rest(now time.Duration) {
	if m.kept == 0 {
		return
	}
	owed := m.owed(now)
	if owed <= 0 {
		m.clearAt = now
	}
	m.charge(now, m.kept-int(math.Ceil(owed)))
}

// Skip charges what the next d would earn, so that a pause does not end in a burst.
func (m *Meter) Skip(now, d time.Duration) {
	if !m.Even() {
		m.charge(now, int(min(d, maxCharge*m.Per).Seconds()*m.perSecond))
	}
}

// Rested reports whether a new Meter would do as well.
func (m *Meter) Rested(now time.Duration) bool {
	return m.owed(now) <= 0 && m.log.fallsTo(now, m.Per, 0) <= now
}

// Change returns a Meter for spec that remembers what m has spent. One that is
// Even has kept only its debt, so a burst that is given to it is there at once.
func (m *Meter) Change(now time.Duration, spec Spec) *Meter {
	if spec == m.Spec {
		return m
	}
	next := New(spec)
	if !next.Even() {
		next.log = m.log
	}
	// What went on the old credit is not turned into debt by a smaller one.
	owed := m.owed(now)
	owed = min(owed, next.credit(1)+max(1, owed-m.credit(1)), maxCharge*float64(spec.N))
	whole := math.Ceil(owed)
	next.charge(now-next.span(whole-owed), int(whole)) // backdated, to owe a fraction
	return next
}
