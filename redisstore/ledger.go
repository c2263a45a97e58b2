package redisstore

import "slices"

// A lease is the slots that one request holds.
type lease struct {
	name   string
	weight int
	keys   []string // of the slots, in each scope that has Workers
	sent   bool     // Redis may know of it
}

// newLease returns nil for a claim that takes no slots.
func newLease(name string, cl *claim, sent bool) *lease {
	var keys []string
	for _, sc := range cl.scopes {
		if sc.workers > 0 {
			keys = append(keys, sc.slotsKey())
		}
	}
	if keys == nil {
		return nil
	}
	return &lease{name: name, weight: cl.weight, keys: keys, sent: sent}
}

// A ledger is a process's own record of its leases. Redis's is made to match
// it at each renewal, which is what heals that after a restart.
type ledger struct {
	leases    map[string]*lease
	held      map[string]int // slots, by key
	abandoned []*lease       // over, though Redis may think otherwise
}

// maxAbandoned bounds the list when Redis fails again and again. A lease that is
// left off it lapses instead.
const maxAbandoned = 1 << 14

func newLedger() ledger {
	return ledger{leases: map[string]*lease{}, held: map[string]int{}}
}

func (d *ledger) add(l *lease) {
	d.leases[l.name] = l
	for _, key := range l.keys {
		d.held[key] += l.weight
	}
}

// remove returns nil if there is no such lease.
func (d *ledger) remove(name string) *lease {
	l := d.leases[name]
	if l == nil {
		return nil
	}
	delete(d.leases, name)
	for _, key := range l.keys {
		if d.held[key] -= l.weight; d.held[key] == 0 {
			delete(d.held, key)
		}
	}
	return l
}

// abandon notes a lease, if not nil, for the next renewal to free.
func (d *ledger) abandon(l *lease) {
	if l != nil && l.sent && len(d.abandoned) < maxAbandoned {
		d.abandoned = append(d.abandoned, l)
	}
}

// send returns the leases that are held, which Redis is about to hear of.
func (d *ledger) send() []*lease {
	held := make([]*lease, 0, len(d.leases))
	for _, l := range d.leases {
		l.sent = true
		held = append(held, l)
	}
	return held
}

// over returns those of leases that are no longer held, and the abandoned.
func (d *ledger) over(leases []*lease) []*lease {
	leases = slices.DeleteFunc(leases, func(l *lease) bool { return d.leases[l.name] != nil })
	leases, d.abandoned = append(leases, d.abandoned...), nil
	return leases
}
