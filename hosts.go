package polite

import (
	"strings"
	"time"

	"github.com/polite/polite/internal/gate"
	"github.com/polite/polite/internal/law"
)

const (
	// hostMemory is how long an idle host is kept for the sake of Stats.
	hostMemory = time.Minute
	// holdMemory is how long a server's pause or quota can keep an idle host.
	holdMemory = 24 * time.Hour
	// fewHosts are kept that long. Beyond that, idle ones go whenever the table doubles.
	fewHosts = 1024
)

// A host is the state of one key. All but its names are guarded by state.mu.
type host struct {
	gate.Host
	name    string // safe to show
	storeID string // safe to store; set only with a Store

	limits      *Limits // never changed in place
	users       int     // attempts under way
	usedAt      time.Duration
	warnedUntil time.Duration // the end of the last pause to be logged
	failure     string        // how it last failed
	pool        poolSamples
}

// A hostTable holds the hosts in use, and forgets the others as it goes.
type hostTable struct {
	byKey      map[string]*host
	perHost    *Limits
	exceptions map[string]*Limits
	listed     map[string]bool // keys that Config.Hosts shows to be no secret

	sweptAt   time.Duration
	sweepSize int
}

func (ht *hostTable) init(c Config) {
	*ht = hostTable{
		byKey: map[string]*host{}, exceptions: map[string]*Limits{}, listed: map[string]bool{},
		perHost: c.PerHost.over(Limits{}), sweepSize: fewHosts,
	}
	for written, l := range c.Hosts {
		for _, key := range c.spellings(written) {
			if _, exact := c.Hosts[key]; key == written || !exact {
				ht.setLimits(key, l)
				ht.listed[key] = true
			}
		}
	}
}

// setLimits records an exception, and returns the limits that key now has.
func (ht *hostTable) setLimits(key string, l Limits) *Limits {
	if l.Workers == 0 && l.Rate.N == 0 && l.Budgets == nil && l.MaxQueue == 0 {
		delete(ht.exceptions, key)
		return ht.perHost
	}
	ht.exceptions[key] = l.over(*ht.perHost)
	return ht.exceptions[key]
}

// hostLocked returns the host for key, making it if need be.
func (t *Transport) hostLocked(key string, custom bool) *host {
	ht := &t.hosts
	ht.sweep(t.latest)
	if h := ht.byKey[key]; h != nil {
		return h
	}
	key = strings.Clone(key) // or it would keep a whole URL alive
	h := &host{name: key, limits: ht.perHost}
	if custom && !ht.listed[key] {
		h.name = "#" + hashKey(key, 4)
	}
	if t.config.Store != nil {
		h.storeID = hashKey(key, 12)
	}
	if l := ht.exceptions[key]; l != nil {
		h.limits = l
	}
	var laws *law.Host
	if a := t.config.Adaptive; !a.Off {
		laws = new(law.NewHost(law.Options{Start: a.Start, Min: a.Min, Latency: a.Latency}))
	}
	h.Init(h.limits.gate(t.hostWorkers(h.limits)), laws)
	ht.byKey[key] = h
	return h
}

// sweep forgets idle hosts, but none that is paused or that owes anything.
// It runs rarely enough to cost each call a constant.
func (ht *hostTable) sweep(now time.Duration) {
	crowded := len(ht.byKey) >= ht.sweepSize
	if !crowded && now < ht.sweptAt+hostMemory {
		return
	}
	kept := make(map[string]*host) // a map does not shrink
	for key, h := range ht.byKey {
		idle := now - h.usedAt
		if h.users > 0 || !crowded && idle < hostMemory || !h.Paid(now) || idle < holdMemory && !h.Rested(now) {
			kept[key] = h
		}
	}
	ht.byKey, ht.sweptAt, ht.sweepSize = kept, now, max(fewHosts, 2*len(kept))
}
