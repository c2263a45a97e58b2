package law

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

// A queueing server takes longer in step with the concurrency, once that is above its capacity.
type queueing struct {
	latency
	capacity int
	call     time.Duration
	spread   float64 // from the shortest call to the longest
	kind     Kind
	rand     *rand.Rand
	seq      uint64
}

const latencyWorkers = 128

func newQueueing(capacity int, spread float64) *queueing {
	return &queueing{latency{min: 1}, capacity, 100 * ms, spread, Success, rand.New(rand.NewPCG(1, 1)), 0}
}

// run sends so many waves of requests, and returns their mean concurrency.
func (q *queueing) run(waves int) (mean float64) {
	for range waves {
		level := lower(q.limit, latencyWorkers)
		mean += float64(level) / float64(waves)
		wave := make([]Stamp, level)
		for i := range wave {
			q.seq++
			wave[i] = Stamp{q.seq, start, level}
			q.sent(wave[i])
		}
		for _, s := range wave {
			took := float64(q.call) * math.Pow(q.spread, q.rand.Float64()) * max(1, float64(level)/float64(q.capacity))
			q.observe(start+time.Duration(took), Outcome{Stamp: s, Kind: q.kind, InFlight: level - 1}, latencyWorkers)
		}
	}
	return mean
}

func (q *queueing) wantSettled(t *testing.T, when string) {
	t.Helper()
	q.run(100)
	if got := q.run(200) / float64(q.capacity); got < 1 || got > 2 {
		t.Errorf("%s: the concurrency is %.2f times the capacity of %d, want a short queue", when, got, q.capacity)
	}
}

func TestLatencyFindsAQueueAmongCallsOfAnyLength(t *testing.T) {
	for _, capacity := range []int{2, 4, 10, 12, 40} {
		newQueueing(capacity, 1).wantSettled(t, "equal calls")
		newQueueing(capacity, 10).wantSettled(t, "calls that vary tenfold")
	}
}

func TestLatencyLeavesAServerWithNoQueueAlone(t *testing.T) {
	for _, spread := range []float64{1, 10} {
		if got := newQueueing(1000, spread).run(200); got < 0.98*latencyWorkers {
			t.Errorf("calls that vary %v-fold: a concurrency of %.1f", spread, got)
		}
	}
}

func TestLatencyFollowsTheServer(t *testing.T) {
	q := newQueueing(40, 1)
	q.run(50)
	q.capacity = 10
	q.wantSettled(t, "it has lost capacity")
	q.capacity = 1000
	if q.run(200); q.limit != 0 {
		t.Errorf("with the queue gone, the limit is %d", q.limit)
	}
}

func TestLongerCallsAreNotTakenForAQueueForLong(t *testing.T) {
	q := newQueueing(1000, 1)
	q.run(20)
	q.call *= 5
	if q.run(50); q.limit != 0 {
		t.Errorf("the limit is still %d", q.limit)
	}
}

func TestLatencyNeverCutsUnderMin(t *testing.T) {
	q := newQueueing(1, 1)
	q.min = 12
	for range 100 {
		if got := q.run(1); got < 12 {
			t.Fatalf("cut to %v", got)
		}
	}
	if q.limit == 0 {
		t.Error("the queue was not found")
	}
}

func TestRefusalsShowNothingOfLatency(t *testing.T) {
	q := newQueueing(4, 1)
	q.kind = Throttled
	if got := q.run(32); got != latencyWorkers {
		t.Errorf("a concurrency of %.1f", got)
	}
}

func TestACutTooSmallToTakeASlotDoesNotRaiseTheBaseline(t *testing.T) {
	for _, capacity := range []int{2, 12} {
		newQueueing(capacity, 1).wantSettled(t, "equal calls")
	}
	q := newQueueing(12, 1.05)
	q.run(5000)
	q.wantSettled(t, "nearly equal calls, after a long time")
}
