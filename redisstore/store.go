// Package redisstore shares the limits of a [polite.Transport] between
// processes, through Redis 7 or later, Valkey or Redis Cluster.
//
// Give each process the same limits and a [Store] of the same name. They then
// share rates, budgets, workers and pauses, at one round trip for each request
// and one more to free its slots. While Redis is unavailable each keeps to its
// share of the limits, and it rejoins by itself.
package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/polite/polite"
)

// ErrUnavailable is the error for a request that is refused under
// [Options.Refuse]. It comes wrapped with its cause; use [errors.Is].
var ErrUnavailable = errors.New("redisstore: Redis is unavailable")

// A Store is a [polite.Store] on Redis. It is safe for concurrent use, and
// needs no Close: it has a timer only while it holds slots.
type Store struct {
	client  redis.UniversalClient
	opts    Options
	prefix  string
	process string // names this Store in lines and leases
	serial  atomic.Uint64

	renewing sync.Mutex // held, before mu, for the length of a renewal

	mu     sync.Mutex
	link   link
	share  share
	ledger ledger
	keeper *time.Timer // renews the ledger's leases; nil when it has none
}

var _ polite.Store = (*Store)(nil)

// New returns a Store that uses client, which remains the caller's to close.
// It does not contact Redis, so a process can start during an outage.
func New(client redis.UniversalClient, o Options) (*Store, error) {
	if v := reflect.ValueOf(client); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, errors.New("redisstore: the client is nil; pass one from redis.NewClient or redis.NewUniversalClient")
	}
	if err := o.check(); err != nil {
		return nil, fmt.Errorf("redisstore: %w", err)
	}
	o = o.withDefaults()
	return &Store{
		client:  client,
		opts:    o,
		prefix:  keyPrefix(o.Name),
		process: rand.Text()[:12],
		share:   newShare(o.Peers),
		ledger:  newLedger(),
	}, nil
}

// Admit implements [polite.Store].
func (s *Store) Admit(ctx context.Context, c polite.Claim) (polite.Grant, error) {
	if err := ctx.Err(); err != nil {
		return polite.Grant{}, err
	}
	cl := newClaim(s.prefix, c, 1, c.Costs)
	// The scripts read a lease's weight from the end of its name.
	lease := s.process + ":" + strconv.FormatUint(s.serial.Add(1), 10) + ":" + strconv.Itoa(cl.weight)
	if s.reachable() {
		if g, err := s.admitShared(ctx, cl, lease); err == nil {
			return g, nil
		}
	}
	if s.opts.Refuse {
		return polite.Grant{Degraded: true}, s.unavailable()
	}
	return s.admitAlone(cl, lease), nil
}

// Report implements [polite.Store].
func (s *Store) Report(r polite.Report) {
	rateCost, budgetCosts := 0, r.Adjust
	if r.Done && r.Unsent {
		rateCost, budgetCosts = -1, make([]int, len(r.Claim.Costs))
		for i, cost := range r.Claim.Costs {
			budgetCosts[i] = -cost
		}
	}
	cl, rc := newClaim(s.prefix, r.Claim, rateCost, budgetCosts), parseReceipt(r.Lease)

	s.mu.Lock()
	var freed *lease
	if r.Done {
		freed = s.releaseLocked(rc.lease)
	}
	down := s.link.down
	if down {
		s.share.settle(cl, rc, time.Now())
		s.ledger.abandon(freed)
	}
	s.mu.Unlock()

	if !down && (freed != nil || r.Pause > 0 || r.Resume || cl.settles()) {
		s.reportShared(cl, rc, freed, r)
	}
}

// admitAlone answers from this process's share.
func (s *Store) admitAlone(cl *claim, lease string) polite.Grant {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	g := s.share.admit(cl, &s.ledger, now, true)
	g.Degraded = true
	if g.OK {
		s.holdLocked(newLease(lease, cl, false))
		g.Lease = receipt{lease: lease, paid: now.UnixMicro(), local: true}.String()
	}
	return g
}
