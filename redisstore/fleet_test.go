package redisstore

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/polite/polite"
)

// checkRate goes by when requests left. A busy machine can stall the API's own
// process, which bunches arrivals whatever the senders do.
func (f *fleet) checkRate() {
	f.t.Helper()
	left, arrived := f.peaks()
	f.t.Logf("the fullest second: %d left, %d arrived", left, arrived)
	if most := f.orders.Rate.N * 105 / 100; left > most {
		f.t.Errorf("%d requests in one second, want at most %d", left, most)
	}
}

func TestFleetSharesARate(t *testing.T) {
	f := newFleet(t, commonBackend(t).real(t), orders{Rate: polite.PerSecond(200), Options: Options{Peers: 4}}, nil)
	for _, callers := range []int{64, 8, 8, 2} {
		f.start(callers, 0)
	}
	f.await(time.Now(), false)
	start := time.Now()
	time.Sleep(2500 * time.Millisecond)
	visits := f.between(start, time.Now())
	f.stop()
	f.checkRate()

	var sent [4]int
	for _, v := range visits {
		sent[v.worker]++
	}
	t.Logf("sent by each: %v", sent)
	for id, n := range sent {
		if n < len(visits)/10 {
			t.Errorf("worker %d sent %d of %d", id, n, len(visits))
		}
	}
}

func TestFleetSharesWorkers(t *testing.T) {
	var inFlight atomic.Int32
	o := orders{Workers: 3, Options: Options{Timeout: patient}}
	f := newFleet(t, commonBackend(t), o, func(http.ResponseWriter, *http.Request, visit) {
		if n := inFlight.Add(1); n > 3 {
			t.Errorf("%d requests in flight", n)
		}
		time.Sleep(20 * time.Millisecond)
		inFlight.Add(-1)
	})
	f.start(32, 0)
	f.start(32, 0)
	f.start(1, 10*time.Millisecond)
	var longest time.Duration
	for range 5 {
		longest = max(longest, f.await(time.Now(), false))
	}
	f.stop()
	t.Logf("the longest that a process went unserved, its start included: %v", longest)
}

func TestOne429StopsTheFleet(t *testing.T) {
	var armed atomic.Bool
	throttled := make(chan time.Time, 1)
	o := orders{Rate: polite.PerSecond(100), Options: Options{Timeout: patient}}
	f := newFleet(t, commonBackend(t), o, func(w http.ResponseWriter, _ *http.Request, _ visit) {
		if armed.Swap(false) {
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusTooManyRequests)
			throttled <- time.Now()
		}
	})
	for range 4 {
		f.start(4, 0)
	}
	f.await(time.Now(), false)
	armed.Store(true)
	at := <-throttled
	f.await(at.Add(2*time.Second), false)
	f.stop()
	f.checkRate()

	// A request that was admitted before Redis heard may leave late on a busy
	// machine, so this counts them: 100 ms of the rate, and one for each process.
	late, last := f.between(at, at.Add(2*time.Second)), at
	for _, v := range late {
		last = later(last, v.left)
	}
	t.Logf("%d left after the 429, the last %v after it", len(late), last.Sub(at))
	if len(late) > 10+4 {
		t.Errorf("%d requests left during the pause", len(late))
	}
}

func TestLeaseLastsAsLongAsItsHolder(t *testing.T) {
	const lease = time.Second
	o := orders{Workers: 2, Options: Options{Lease: lease, Timeout: patient}}
	f := newFleet(t, commonBackend(t), o, func(w http.ResponseWriter, r *http.Request, v visit) {
		if v.worker == 0 {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	})
	by := func(id int) []visit { return f.seen(func(v visit) bool { return v.worker == id }) }
	kill := f.start(2, 0)
	eventually(t, "both streams are open", func() bool { return len(by(0)) == 2 })
	f.start(1, time.Second)
	time.Sleep(3*lease + lease/10)
	if len(by(1)) > 0 {
		t.Fatal("a stream lost its slot")
	}

	kill()
	killed := time.Now()
	eventually(t, "the slots lapse", func() bool { return len(by(1)) > 0 })
	took := by(1)[0].left.Sub(killed)
	t.Logf("the slots were reused %v after the kill, with a lease of %v", took, lease)
	if took > lease+500*time.Millisecond { // the waiter polls
		t.Error("that is too late")
	}
}
