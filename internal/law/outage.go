package law

import (
	"math"
	"math/bits"
	"time"
)

const (
	// shortestRun of failures marks a host down. One that often fails needs a run
	// that chance gives only once in falseAlarm.
	shortestRun, falseAlarm = 6, 1e-5
	// failureDrift averages the share of failures over a few hundred answers.
	failureDrift = 1.0 / 200

	// Probes start at the first gap and double up to the second.
	firstGap, longestGap = 500 * time.Millisecond, 10 * time.Second
	// A limit refuses a whole crowd with 503 too. So after those a probe goes at once,
	// and the outage is in doubt until it has lasted longer than most limits would.
	doubtfulGap, doubtfulFor = firstGap / 4, 2 * firstGap
	// lostProbe is how long a probe, or the lack of a caller to be one, is waited on.
	lostProbe = time.Minute
)

// An Outage is a time during which a host answers nothing but failures.
type Outage struct {
	Down        bool
	Unreachable bool // the latest failure was to connect
	Doubtful    bool // it may only be a limit
	Probing     bool // a probe is under way, whose answer will move ProbeAt
	Since       time.Duration
	ProbeAt     time.Duration // when the next request may leave
}

// outage looks for failures that are adjacent in the order of sending. In the
// order of answering they bunch by themselves, since they return sooner than successes.
type outage struct {
	Outage
	newest uint64 // the seq of the latest-sent failure
	failed uint64 // bit i: newest-i failed
	alive  uint64 // the seq of the latest-sent request to be served
	share  float64

	began uint64 // newest, when it went down
	probe uint64 // the seq of the probe under way
	gap   time.Duration
}

func (d *outage) at(now time.Duration) Outage {
	if d.Down && d.probe == 0 && now > d.ProbeAt+lostProbe {
		*d = outage{share: d.share} // old news
	}
	d.Probing = d.probe != 0
	return d.Outage
}

func (d *outage) sent(s Stamp) {
	if d.Down {
		d.probe, d.ProbeAt = s.seq, s.At+lostProbe
	}
}

func (d *outage) observe(now time.Duration, o Outcome) {
	probe := d.Down && o.seq == d.probe
	switch o.Kind {
	case Success, Explained, Throttled:
		d.alive = max(d.alive, o.seq)
		d.share -= failureDrift * d.share
		if d.Down && o.seq > d.began {
			d.Outage, d.probe = Outage{}, 0
		}
		return
	case Busy, Failed, Unreachable:
		if probe {
			d.Unreachable = o.Kind == Unreachable
			d.Doubtful = d.Doubtful && o.Kind == Busy && now < d.Since+doubtfulFor
			d.gap = min(max(2*d.gap, firstGap), longestGap)
		} else if !d.Down && !d.ownFault(o) && d.completesRun(o.seq) {
			if d.began, d.gap = d.newest, firstGap; o.Kind == Busy {
				d.gap = doubtfulGap
			}
			d.Outage = Outage{Down: true, Unreachable: o.Kind == Unreachable, Doubtful: o.Kind == Busy, Since: now, ProbeAt: now + d.gap}
		}
	}
	if probe {
		d.probe, d.ProbeAt = 0, now+d.gap
	}
}

// ownFault reports a request that goes on failing though others have been served
// since it first did, as a broken page will.
func (d *outage) ownFault(o Outcome) bool {
	return o.Kind == Failed && o.First.seq != 0 && o.First.seq < d.alive
}

// completesRun records a failure, and reports whether the host is down.
func (d *outage) completesRun(seq uint64) bool {
	needed := shortestRun
	if d.share > 0 {
		needed = min(max(needed, int(math.Ceil(math.Log(falseAlarm)/math.Log(d.share)))), 64)
	}
	d.share += failureDrift * (1 - d.share)
	if seq > d.newest {
		d.failed <<= seq - d.newest
		d.newest = seq
	}
	age := d.newest - seq
	if age >= 64 || seq < d.alive {
		return false
	}
	d.failed |= 1 << age
	older := bits.TrailingZeros64(^(d.failed >> age))
	newer := bits.LeadingZeros64(^(d.failed << (63 - age)))
	return older+newer-1 >= needed
}
