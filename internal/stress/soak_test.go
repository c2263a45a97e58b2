package stress_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/polite/polite"
)

var soakFor = flag.Duration("soak", 0, "how long to soak on real sockets, and check that memory stays flat; 0: one second, unchecked")

// These are for each protocol.
const soakCallers, soakWorkers, soakRate = 16, 6, 200

const (
	// The heap and the goroutines are sampled after each round. The first rounds fill the pools.
	soakRounds, warmRounds = 15, 3
	// heapDrift is under 20 bytes for each request of a five-minute soak.
	heapDrift = 512 * kib
	// goroutineDrift is the idle pool, which may be empty or full, at both ends of each connection.
	goroutineDrift = 3 * 2 * soakWorkers
	// stuck is far longer than any call should take, even on a busy machine.
	stuck = 30 * time.Second
)

var soakFaults = []string{
	"429", "endless 429", "503", "reset", "hang", "broken body", "stalled body", "endless body",
	"impatient", "closed unread", "never closed",
}

// A soak is one protocol's server, Transport and callers.
type soak struct {
	t         *testing.T
	api       *httptest.Server
	gauge     *gauge
	transport *polite.Transport
	serials   atomic.Int64
	whole     atomic.Int64 // answers read to the end
}

func newSoak(t *testing.T, proto int) *soak {
	s := &soak{t: t, api: startSoakAPI(t, proto)}
	pool := s.api.Client().Transport.(*http.Transport)
	pool.MaxIdleConnsPerHost = 2 * soakWorkers
	s.gauge = &gauge{base: pool, flying: map[*gaugedBody]bool{}}
	c := polite.Config{
		Base: s.gauge, Workers: soakWorkers, Rate: polite.Rate{N: soakRate, Per: time.Second, Burst: soakCallers},
		Retry:   polite.Retry{WaitMin: ms, WaitMax: 10 * ms},
		OnEvent: func(polite.Event) {},
	}
	if proto == 2 { // timeouts give each attempt a context of its own, so soak with and without
		c.AttemptTimeout, c.BodyTimeout = stuck, stuck
	}
	s.transport = newTransport(t, c)
	return s
}

func TestSoak(t *testing.T) {
	rounds, each := 1, time.Second
	if *soakFor > 0 {
		rounds, each = soakRounds, *soakFor/soakRounds
	}
	before, began := runtime.NumGoroutine(), time.Now()
	soaks := []*soak{newSoak(t, 1), newSoak(t, 2)}

	// One context outlives all the calls, so anything left hanging on it shows in the heap.
	ctx, cancel := context.WithTimeout(t.Context(), time.Duration(rounds)*each+2*stuck)
	defer cancel()
	var heaps, goroutines []int
	for round := 0; round < rounds && !t.Failed(); round++ {
		var callers sync.WaitGroup
		until := time.Now().Add(each)
		for _, s := range soaks {
			for caller := range soakCallers {
				callers.Go(func() {
					for d := newDice(uint64(round), uint64(caller)); time.Now().Before(until) && !t.Failed(); {
						s.call(ctx, d, caller)
					}
				})
			}
		}
		callers.Wait()
		for _, s := range soaks {
			if !eventually(func() bool { st := s.transport.Stats(); return st.InFlight == 0 && st.Queued == 0 }) {
				t.Errorf("round %d left slots or queue entries: %+v", round, s.transport.Stats().Activity)
			}
		}
		if *soakFor > 0 {
			time.Sleep(200 * ms) // for the server to notice the last cancellations
			heaps, goroutines = append(heaps, liveHeap()), append(goroutines, runtime.NumGoroutine())
			t.Logf("round %2d: %4d KiB live, %2d goroutines", round, heaps[round]/kib, goroutines[round])
		}
	}

	for i, s := range soaks {
		s.finish(fmt.Sprint("HTTP/", i+1), time.Since(began))
	}
	if !eventually(func() bool { return runtime.NumGoroutine() <= before }) {
		t.Errorf("%d goroutines are left", runtime.NumGoroutine()-before)
	}
	if len(heaps) == soakRounds {
		checkFlat(t, "bytes of live heap", heaps[warmRounds:], heapDrift)
		checkFlat(t, "goroutines", goroutines[warmRounds:], goroutineDrift)
	}
}

// call makes one request, with a fault of the server's or the caller's in one of every eight.
func (s *soak) call(ctx context.Context, d dice, caller int) {
	n, fault := s.serials.Add(1), ""
	if n%8 == 0 {
		fault = soakFaults[int(n/8)%len(soakFaults)]
	}
	hurried := slices.Contains([]string{"hang", "stalled body", "impatient", "never closed"}, fault)
	if hurried {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		time.AfterFunc(ms+time.Duration(d.Int64N(int64(200*ms))), cancel)
	}
	serial := strconv.FormatInt(n, 10)
	method, body := http.MethodGet, ""
	if d.chance(.4) {
		method, body = http.MethodPost, serial
	}
	req, _ := http.NewRequestWithContext(ctx, method, s.api.URL+"/"+serial, strings.NewReader(body))
	req.Header = http.Header{"Caller": {strconv.Itoa(caller)}, "Serial": {serial}, "Fault": {fault}}

	resp, err := s.transport.RoundTrip(req)
	if err != nil {
		// net/http can hand a POST a connection that another's cancellation is closing.
		if hurried && ctx.Err() != nil || method == http.MethodPost && ctx.Err() == nil {
			return
		}
		s.t.Errorf("%s with fault %q: %v", method, fault, err)
		return
	}
	if fault == "never closed" {
		return
	}
	defer resp.Body.Close()
	if fault == "closed unread" || fault == "503" && resp.StatusCode == http.StatusServiceUnavailable {
		return
	}
	got, err := io.ReadAll(io.LimitReader(resp.Body, int64(2*len(soakAnswer))))
	switch {
	case resp.StatusCode == http.StatusOK && err == nil && string(got) == soakAnswer:
		s.whole.Add(1)
	case hurried && err != nil && ctx.Err() != nil:
	case fault == "broken body" && err != nil:
	case fault == "endless body" && string(got) == soakAnswer+soakAnswer:
	default:
		s.t.Errorf("%s with fault %q: status %d, %d bytes, error %v", method, fault, resp.StatusCode, len(got), err)
	}
}

func (s *soak) finish(name string, took time.Duration) {
	s.api.CloseClientConnections()
	s.api.Close()
	calls, whole, g, stats := s.serials.Load(), s.whole.Load(), s.gauge, s.transport.Stats()
	s.t.Logf("%s: %d calls, %d read whole; %d attempts, %d throttled, %d failed, %d retries; at most %d in flight",
		name, calls, whole, g.attempts, stats.Throttled, stats.Failed, stats.Retries, g.most)
	if g.most > soakWorkers || float64(g.attempts) > soakCallers+soakRate*(took+slack).Seconds() {
		s.t.Errorf("%s: %d in flight, and %d attempts in %v", name, g.most, g.attempts, took)
	}
	if int(stats.Sent) != g.attempts {
		s.t.Errorf("%s: %d attempts paid, and %d left", name, stats.Sent, g.attempts)
	}
	if 4*whole <= 3*calls {
		s.t.Errorf("%s: only %d of %d calls got a whole answer", name, whole, calls)
	}
}

// checkFlat compares the lowest of the first three samples and of the last three.
func checkFlat(t *testing.T, what string, samples []int, drift int) {
	if early, late := slices.Min(samples[:3]), slices.Min(samples[len(samples)-3:]); late-early > drift {
		t.Errorf("%s grew from %d to %d", what, early, late)
	}
}

func eventually(holds func() bool) bool {
	for until := time.Now().Add(10 * time.Second); !holds(); time.Sleep(5 * ms) {
		if time.Now().After(until) {
			return false
		}
	}
	return true
}
