package law

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// A server answers a request that arrives while it is serving so many others.
type server func(now time.Duration, serving int) (Kind, time.Duration)

func healthy(time.Duration, int) (Kind, time.Duration) { return Success, 0 }

func always(kind Kind) server {
	return func(time.Duration, int) (Kind, time.Duration) { return kind, 0 }
}

func capOf(most int, refusal Kind) server {
	return func(_ time.Duration, serving int) (Kind, time.Duration) {
		if serving >= most {
			return refusal, 0
		}
		return Success, 0
	}
}

func bucketOf(perSecond, size float64, refusal Kind, wait time.Duration) server {
	var level float64
	var at time.Duration
	return func(now time.Duration, _ int) (Kind, time.Duration) {
		if level, at = min(size, level+perSecond*(now-at).Seconds()), now; level < 1 {
			return refusal, wait
		}
		level--
		return Success, 0
	}
}

func fixedWindowOf(count int, length time.Duration) server {
	used := map[time.Duration]int{}
	return func(now time.Duration, _ int) (Kind, time.Duration) {
		if used[now/length]++; used[now/length] > count {
			return Throttled, time.Duration(math.Ceil((length - now%length).Seconds())) * sec
		}
		return Success, 0
	}
}

func slidingWindowOf(count int, length time.Duration) server {
	var ends []time.Duration
	return func(now time.Duration, _ int) (Kind, time.Duration) {
		if ends = slices.DeleteFunc(ends, func(end time.Duration) bool { return end <= now }); len(ends) >= count {
			return Throttled, time.Duration(math.Ceil((ends[0] - now).Seconds())) * sec
		}
		ends = append(ends, now+length)
		return Success, 0
	}
}

func noiseOf(share float64, refusal Kind) server {
	r := rand.New(rand.NewPCG(1, 1))
	return func(time.Duration, int) (Kind, time.Duration) {
		if r.Float64() < share {
			return refusal, 0
		}
		return Success, 0
	}
}

// A loop is a Host with endless work, which it sends as a scheduler would.
type loop struct {
	Host
	call    time.Duration // on average; a refusal takes refusalTime
	rand    *rand.Rand
	now     time.Duration
	held    time.Duration // by a pause or the given rate
	ramp    Ramp
	flying  []landing // soonest first
	serving int
}

const refusalTime = 10 * ms

type landing struct {
	at time.Duration
	Outcome
}

func newLoop(o Options, given Given, call time.Duration) *loop {
	l := &loop{Host: NewHost(o), call: call, rand: rand.New(rand.NewPCG(2, 2)), now: start}
	l.Given = given
	return l
}

// run returns the successes a second, and the share of requests that were refused.
func (l *loop) run(s server, length time.Duration) (goodput, refused float64) {
	var sent, served float64
	for end := l.now + length; l.now < end; {
		switch at := l.readyAt(); {
		case len(l.flying) > 0 && l.flying[0].at <= min(at, end):
			l.land()
		case at > l.now:
			l.now = min(at, end)
		default:
			if sent++; l.send(s) == Success {
				served++
			}
		}
	}
	return served / length.Seconds(), 1 - served/sent
}

func (l *loop) readyAt() time.Duration {
	at := max(l.now, l.held, l.PaceAt(l.now, 0), l.Outage(l.now).ProbeAt)
	if len(l.flying) >= lower(l.Workers(), l.Given.Workers) {
		return Never
	}
	if l.PerSecond(l.now) == 0 && l.Given.PerSecond == 0 {
		at = max(at, l.ramp.ReadyAt(l.now))
	}
	return at
}

func (l *loop) send(s server) Kind {
	f := landing{l.now + refusalTime, Outcome{Stamp: l.Sent(l.now, len(l.flying)+1)}}
	if f.Kind, f.Wait = s(l.now, l.serving); f.Kind == Success {
		f.at = l.now + l.call/2 + time.Duration(l.rand.Int64N(int64(l.call)))
		l.serving++
	}
	i := len(l.flying)
	for i > 0 && l.flying[i-1].at > f.at {
		i--
	}
	l.flying = slices.Insert(l.flying, i, f)
	l.ramp.Sent(l.now, 1)
	if l.Given.PerSecond > 0 {
		l.held = l.now + time.Duration(float64(sec)/l.Given.PerSecond)
	}
	return f.Kind
}

func (l *loop) land() {
	f := l.flying[0]
	l.now, l.flying = f.at, l.flying[1:]
	if f.Kind == Success {
		l.serving--
		l.ramp.Succeeded(f.At)
	} else if f.Wait > 0 && l.now+f.Wait > l.held {
		l.held = l.now + f.Wait
		l.ramp.Start(l.held)
	}
	f.InFlight = len(l.flying)
	wasDown := l.Outage(l.now).Down
	if l.Observe(l.now, f.Outcome); wasDown && !l.Outage(l.now).Down {
		l.ramp.Start(l.now)
	}
}
