package polite_test

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/polite/polite"
)

// A workload is callers that each make one call after another.
type workload struct {
	served, lost atomic.Int64
	stop         func() // cancels the calls under way, and waits for them
}

// keepBusy starts a workload, which ends with the test at the latest.
func keepBusy(t *testing.T, callers int, rt http.RoundTripper, url string, header ...string) *workload {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	w := &workload{stop: func() { cancel(); wg.Wait() }}
	t.Cleanup(w.stop)
	for range callers {
		wg.Go(func() {
			for ctx.Err() == nil {
				if r := get(ctx, rt, url, header...); r.err == nil && r.status == http.StatusOK {
					w.served.Add(1)
				} else if ctx.Err() == nil {
					w.lost.Add(1)
					time.Sleep(100 * ms) // or instant failures would stop the fake clock
				}
			}
		})
	}
	return w
}

// goodput lets d pass, and returns the calls served a second in that time.
func (w *workload) goodput(d time.Duration) float64 {
	before := w.served.Load()
	time.Sleep(d)
	return float64(w.served.Load()-before) / d.Seconds()
}

// mendedAfter sends to sick until d has passed, and then to well.
func mendedAfter(d time.Duration, sick, well http.RoundTripper) http.RoundTripper {
	end := time.Now().Add(d)
	return roundTripFunc(func(req *http.Request) (*http.Response, error) {
		if time.Now().Before(end) {
			return sick.RoundTrip(req)
		}
		return well.RoundTrip(req)
	})
}

// luck returns a number in [0, 1) that depends on n alone.
func luck(n int) float64 { return rand.New(rand.NewPCG(uint64(n), 1)).Float64() }

// learnedLimit returns what Stats shows of a.test at gate, other than configured limits.
func learnedLimit(tr *polite.Transport, gate polite.Gate) polite.Limit {
	for _, l := range tr.Stats().Hosts["a.test"].Limits {
		if l.Gate == gate && l.Source != polite.SourceConfigured {
			return l
		}
	}
	return polite.Limit{}
}

func wantNothingLearned(t *testing.T, tr *polite.Transport) {
	t.Helper()
	for _, gate := range []polite.Gate{polite.GateWorkers, polite.GateRate} {
		if l := learnedLimit(tr, gate); l.Source != "" {
			t.Errorf("a limit has been learned: %+v", l)
		}
	}
}

func wantInRange[N ~int | ~int64 | ~float64](t *testing.T, what string, got, least, most N) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: %v, want from %v to %v", what, got, least, most)
	}
}

// An eventTape records what Config.OnEvent is given.
type eventTape struct {
	mu     sync.Mutex
	events []polite.Event
}

func (e *eventTape) record(event polite.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.events = append(e.events, event)
}

// of returns the events of the given kinds, or all of them if none is given.
func (e *eventTape) of(kinds ...polite.EventKind) []polite.Event {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(e.events), func(event polite.Event) bool {
		return len(kinds) > 0 && !slices.Contains(kinds, event.Kind)
	})
}

// An admitFunc is a Store that ignores reports.
type admitFunc func(polite.Claim) (polite.Grant, error)

func (f admitFunc) Admit(_ context.Context, c polite.Claim) (polite.Grant, error) { return f(c) }
func (admitFunc) Report(polite.Report)                                            {}

// queueingServer works on so many requests at once, for a time each, and queues the rest.
func queueingServer(capacity int, length func(n int) time.Duration) *fake {
	var mu sync.Mutex
	freeAt := make([]time.Time, capacity)
	return newFake(func(n int, _ *http.Request) reply {
		mu.Lock()
		defer mu.Unlock()
		slices.SortFunc(freeAt, time.Time.Compare)
		delay := max(0, time.Until(freeAt[0])) + length(n)
		freeAt[0] = time.Now().Add(delay)
		return reply{delay: delay}
	})
}
