package polite_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
)

// These are small jobs and brief troubles, where learning has little to go on.

// work shares the jobs between so many callers, and returns the time taken and the jobs lost.
func work(t *testing.T, rt http.RoundTripper, callers, jobs int) (took time.Duration, lost int) {
	var taken, failed atomic.Int64
	start := time.Now()
	crowd(callers, func(int) (r result) {
		for taken.Add(1) <= int64(jobs) {
			if r = get(t.Context(), rt, hostA); r.status != http.StatusOK {
				failed.Add(1)
			}
		}
		return r
	})()
	return time.Since(start), int(failed.Load())
}

func TestOneWaveOfRefusalsCostsAFewRounds(t *testing.T) {
	for _, status := range []int{429, 503} {
		for _, workers := range []int{8, 32} {
			bubble(t, fmt.Sprint(status, " ", workers), func(t *testing.T) {
				base := mendedAfter(ms, reply{status: status, delay: sec}, reply{delay: sec})
				took, lost := work(t, newTransport(t, polite.Config{Base: base, Workers: workers}), workers, 10*workers)
				wantInRange(t, "lost", lost, 0, 0)
				wantInRange(t, "the time for 11 rounds", took, 11*sec, 18*sec)
			})
		}
	}
}

func TestCapJustUnderTheCallersLosesNoJob(t *testing.T) {
	for _, status := range []int{429, 503} {
		for _, limit := range []int{1, 2, 5, 20} {
			for _, length := range []time.Duration{10 * ms, 500 * ms} {
				bubble(t, fmt.Sprint(status, " ", limit, " ", length), func(t *testing.T) {
					slots := make(chan struct{}, limit)
					base := roundTripFunc(func(req *http.Request) (*http.Response, error) {
						select {
						case slots <- struct{}{}:
							defer func() { <-slots }()
							return reply{delay: length}.RoundTrip(req)
						default:
							return reply{status: status, delay: ms}.RoundTrip(req)
						}
					})
					for _, workers := range []int{0, limit + 1} {
						_, lost := work(t, newTransport(t, polite.Config{Base: base, Workers: workers}), limit+1, 200*limit)
						wantInRange(t, fmt.Sprint("lost with Workers ", workers), lost, 0, 0)
					}
				})
			}
		}
	}
}

func TestThrottlesInARowAreWaitedOutAboutAsTheySay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wait := throttle("5")
		base := script(wait, wait, wait, wait, wait, reply{delay: 20 * ms})
		took, lost := work(t, newTransport(t, polite.Config{Base: base, Retry: polite.Retry{Attempts: 6}}), 1, 60)
		wantInRange(t, "lost", lost, 0, 0)
		wantInRange(t, "the time", took, 25*sec, 45*sec)
	})
}

// A server whose clock is behind reports a spent quota that has already been reset.
func TestQuotaWithAResetInThePastIsLearnedLikeAHiddenOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := reply{status: 429, delay: 10 * ms, header: []string{"X-RateLimit-Limit: 30", "X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 0"}}
		tr := newTransport(t, polite.Config{Base: base})
		work(t, tr, 4, 8)
		if learnedLimit(tr, polite.GateRate).PerSecond == 0 {
			t.Errorf("no rate was learned: %+v", tr.Stats().Hosts)
		}
	})
}
