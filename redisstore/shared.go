package redisstore

import (
	"context"
	"time"

	"github.com/polite/polite"
)

// gates is indexed by the numbers in admit.lua.
var gates = [...]polite.Gate{"", polite.GateWorkers, polite.GateRate, polite.GateBudget, polite.GatePause}

// admitShared puts a claim to Redis.
func (s *Store) admitShared(ctx context.Context, cl *claim, lease string) (polite.Grant, error) {
	s.mu.Lock()
	now := time.Now()
	if s.link.rejoining(now) {
		if g := s.share.admit(cl, &s.ledger, now, false); !g.OK {
			s.mu.Unlock()
			return g, nil
		}
	}
	c := s.scopesLocked(cl, now)
	s.mu.Unlock()

	c.add(s.process, lease, s.opts.Lease.Microseconds(), cl.weight, cl.probe)
	reply, err := s.run(ctx, admitScript, c)

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.ledger.abandon(newLease(lease, cl, true)) // a frozen server runs the script when it thaws
		return polite.Grant{}, err
	}
	paid, wait, gate, shared := reply[0], reply[1], reply[2], reply[3]
	s.share.learn(cl, reply[4:], now)
	g := polite.Grant{OK: paid > 0, Wait: time.Duration(wait) * time.Microsecond, Gate: gates[gate], Shared: shared == 1}
	if g.OK {
		s.holdLocked(newLease(lease, cl, true))
		g.Lease = receipt{lease: lease, paid: paid}.String()
	}
	return g, nil
}

// maxPause keeps times within the integers that Lua holds exactly.
const maxPause = 10 * 366 * 24 * time.Hour

// reportShared tells Redis of a report, whose settlements are the costs in cl.
func (s *Store) reportShared(cl *claim, rc receipt, freed *lease, r polite.Report) {
	s.mu.Lock()
	now := time.Now()
	c := s.scopesLocked(cl, now)
	s.mu.Unlock()

	name, paid := "", rc.paid
	if freed != nil {
		name = freed.name
	}
	if rc.local {
		paid = 0
	}
	c.add(name, paid, min(r.Pause, maxPause).Microseconds(), r.PauseAll, r.Resume)
	reply, err := s.run(context.Background(), reportScript, c)

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.share.settle(cl, rc, now)
		s.ledger.abandon(freed)
		return
	}
	s.share.learn(cl, reply, now)
}

// scopesLocked begins a call with what scope.lua reads.
func (s *Store) scopesLocked(cl *claim, now time.Time) call {
	c := call{keys: make([]string, 0, 8), args: make([]any, 0, 32)}
	for _, sc := range cl.scopes {
		slots := sc.slotsKey()
		c.keys = append(c.keys, sc.prefix+"pause", sc.prefix+"line", slots)
		c.add(sc.workers, s.ledger.held[slots], len(sc.meters))
		for _, m := range sc.meters {
			debt, owed := s.share.recall(m, now)
			c.keys = append(c.keys, m.key)
			c.add(m.tag, m.rate.N, max(m.rate.Per.Microseconds(), 1), m.rate.Burst, m.cost, debt.Microseconds(), owed)
		}
	}
	return c
}
