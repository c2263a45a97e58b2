package redisstore

import (
	"math/rand/v2"
	"time"

	"github.com/polite/polite"
)

const (
	// slack is lateness that a request may make up, as timers are coarse.
	slack = 2 * time.Millisecond
	// recheck is the longest Wait from a share: only an Admit finds Redis back.
	recheck = 100 * time.Millisecond
	// generation bounds the meters that a share remembers, to twice as many.
	generation = 1 << 14
)

// A share is one process's part of each limit, for when Redis is unavailable.
//
// It has no bursts, and a request waits out its cost before it leaves instead
// of after. So whatever the fleet sent just before the outage, and however many
// processes fall back at one instant, together they do not exceed the limit.
type share struct {
	peers int
	phase float64   // of a step, to keep peers that fall back together out of time
	since time.Time // when the outage began

	paces, older map[string]*pace
	forgot       time.Time // when paces were last dropped
}

// A pace is the state of one meter.
type pace struct {
	paid time.Time // what has been sent alone is paid for by the time up to here

	// From Redis's last answer, less our part since: the fleet's burst is paid for
	// at clear, and before then we may spend only our part of the room it left.
	clear time.Time
	room  int

	owed int // the cost of the last request sent alone, until Redis is told
}

func newShare(peers int) share {
	return share{peers: peers, phase: rand.Float64(), paces: map[string]*pace{}}
}

func (s *share) pace(key string, now time.Time) *pace {
	if p := s.paces[key]; p != nil {
		return p
	}
	p := s.older[key]
	if len(s.paces) >= generation {
		if s.older != nil {
			s.forgot = now
		}
		s.paces, s.older = map[string]*pace{}, s.paces
	}
	if p == nil {
		p = &pace{paid: s.forgot}
	}
	s.paces[key] = p
	return p
}

// span is how long the share of r takes to earn units. A share is rounded down
// to a whole number for each Per, since a window can hold a fraction's ceiling.
func (s *share) span(r polite.Rate, units float64) time.Duration {
	n := float64(r.N / s.peers)
	if n == 0 {
		n = float64(r.N) / float64(s.peers)
	}
	return time.Duration(min(units*float64(r.Per)/n, float64(maxPause)))
}

// paid is p.paid, or the start of the outage if that is later.
func (s *share) paid(p *pace, m meter) time.Time {
	return later(p.paid, s.since.Add(s.span(m.rate, s.phase)))
}

func (s *share) ready(m meter, now time.Time, alone bool) time.Time {
	p := s.pace(m.key, now)
	from := s.paid(p, m)
	if alone && m.cost > p.room {
		from = later(from, p.clear)
	}
	return from.Add(s.span(m.rate, float64(m.cost)))
}

// admit pays for a claim if the share allows it. Unless the process is alone,
// Redis is asked as well, and so what the fleet has spent is left to Redis.
func (s *share) admit(cl *claim, d *ledger, now time.Time, alone bool) polite.Grant {
	var g polite.Grant
	for sc, m := range cl.meters {
		if wait := s.ready(m, now, alone).Sub(now); wait > g.Wait {
			g = polite.Grant{Wait: wait, Gate: m.gate, Shared: sc.shared}
		}
	}
	if g.Wait > 0 {
		g.Wait = min(g.Wait, recheck)
		return g
	}
	for _, sc := range cl.scopes {
		// One request may always go, or a share of less than that would never be used.
		if held := d.held[sc.slotsKey()]; sc.workers > 0 && held > 0 && held+cl.weight > sc.workers/s.peers {
			return polite.Grant{Wait: recheck, Gate: polite.GateWorkers, Shared: sc.shared}
		}
	}
	for _, m := range cl.meters {
		p := s.pace(m.key, now)
		p.paid = later(s.ready(m, now, alone), now.Add(-slack))
		if alone {
			p.owed = max(m.cost, 1)
			s.spend(p, m)
		}
	}
	return polite.Grant{OK: true}
}

func (s *share) spend(p *pace, m meter) {
	p.room = max(p.room-m.cost, 0)
	if !p.clear.IsZero() {
		p.clear = p.clear.Add(s.span(m.rate, float64(m.cost)))
	}
}

// settle applies the settlements in cl. A refund counts only if the charge came
// from this share, and is still within Per.
func (s *share) settle(cl *claim, rc receipt, now time.Time) {
	for _, m := range cl.meters {
		switch p := s.pace(m.key, now); {
		case m.cost > 0:
			p.paid = later(s.paid(p, m), now).Add(s.span(m.rate, float64(m.cost)))
			s.spend(p, m)
		case m.cost < 0 && m.gate == polite.GateBudget && rc.local && now.Sub(time.UnixMicro(rc.paid)) < m.rate.Per:
			back := s.span(m.rate, -float64(m.cost))
			p.paid = p.paid.Add(-back)
			if !p.clear.IsZero() {
				p.clear = p.clear.Add(-back)
			}
		}
	}
}

// learn notes a script's figures for each meter, from a call made at the given time.
func (s *share) learn(cl *claim, figures []int64, asked time.Time) {
	for _, m := range cl.meters {
		p := s.pace(m.key, asked)
		p.clear = asked.Add(time.Duration(figures[0]) * time.Microsecond)
		p.room = int(figures[1]) / s.peers
		figures = figures[2:]
	}
}

// recall returns what Redis may not know of a meter: the debt that it last
// reported, and, once, the cost of the last request that was sent without it.
func (s *share) recall(m meter, now time.Time) (debt time.Duration, owed int) {
	p := s.pace(m.key, now)
	if now.Sub(p.paid) < m.rate.Per {
		owed = p.owed
	}
	p.owed = 0
	return max(p.clear.Sub(now), 0), owed
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
