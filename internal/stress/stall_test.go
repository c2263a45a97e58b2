package stress_test

import (
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
)

// An OnEvent that writes to a full pipe holds every caller, and frees them all at once.
// That must not turn their evenly spaced turns into a burst.
func TestStalledOnEventBunchesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var last time.Time
		var bunched int
		drained := time.Now().Add(5 * time.Second)
		transport := newTransport(t, polite.Config{
			Rate:    polite.PerSecond(10),
			OnEvent: func(polite.Event) { time.Sleep(time.Until(drained)) },
			Base: baseFunc(func(*http.Request) *http.Response {
				mu.Lock()
				defer mu.Unlock()
				if time.Since(last) < 100*ms-slack {
					bunched++
				}
				last = time.Now()
				return reply(200)
			}),
		})
		var callers sync.WaitGroup
		for range 40 {
			callers.Go(func() { statusOf(transport, "http://a.test/") })
		}
		callers.Wait()
		if bunched > 0 {
			t.Errorf("%d of 40 requests left too soon after another", bunched)
		}
	})
}
