package polite_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/politetest"
)

// distant puts a network in front of rt, so that not even a refusal is instant.
func distant(rt http.RoundTripper) http.RoundTripper {
	return roundTripFunc(func(req *http.Request) (*http.Response, error) {
		defer time.Sleep(20 * ms)
		return rt.RoundTrip(req)
	})
}

// refusedSince returns the share of requests that api has refused since it had those counts.
func refusedSince(before politetest.Stats, api *politetest.API) float64 {
	now := api.Stats()
	refused := float64(now.Rejected - before.Rejected)
	return refused / (refused + float64(now.Served-before.Served))
}

// tenfold is the length of the nth call, from 200 ms to 2 s.
func tenfold(n int) time.Duration { return 200*ms + time.Duration(luck(n)*float64(1800*ms)) }

func TestHiddenRateIsLearned(t *testing.T) {
	for name, c := range map[string]struct {
		rate       polite.Rate
		bare, busy bool
	}{
		"bare 429":                  {rate: polite.Rate{N: 10, Per: sec, Burst: 5}, bare: true},
		"Retry-After":               {rate: polite.Rate{N: 10, Per: sec, Burst: 5}},
		"bare 503":                  {rate: polite.Rate{N: 10, Per: sec, Burst: 5}, bare: true, busy: true},
		"one in five seconds":       {rate: polite.Rate{N: 12, Per: time.Minute, Burst: 3}},
		"one in five seconds, bare": {rate: polite.Rate{N: 12, Per: time.Minute, Burst: 3}, bare: true},
	} {
		bubble(t, name, func(t *testing.T) {
			// Calls are so short that even one at a time is too fast.
			api := &politetest.API{Rate: c.rate, NoRetryAfter: c.bare}
			tr := newTransport(t, polite.Config{Base: distant(roundTripFunc(func(req *http.Request) (*http.Response, error) {
				resp, err := api.RoundTrip(req)
				if err == nil && c.busy && resp.StatusCode == http.StatusTooManyRequests {
					resp.StatusCode = http.StatusServiceUnavailable
				}
				return resp, err
			}))})
			gap := c.rate.Per / time.Duration(c.rate.N)
			limit := 1 / gap.Seconds()

			w := keepBusy(t, 16, tr, hostA)
			time.Sleep(300 * gap)
			before := api.Stats()
			wantInRange(t, "share of the limit reached", w.goodput(500*gap)/limit, 0.85, 1.02)
			wantInRange(t, "share refused", refusedSince(before, api), 0, 0.1)
			wantInRange(t, "the learned rate over the limit", learnedLimit(tr, polite.GateRate).PerSecond/limit, 0.5, 2.5)
		})
	}
}

func TestHiddenRateIsForgottenWithinMinutes(t *testing.T) {
	const lifted = 2 * time.Minute
	start := func(t *testing.T) (*polite.Transport, *workload) {
		api := &politetest.API{Rate: polite.PerMinute(30)}
		tr := newTransport(t, polite.Config{Base: mendedAfter(lifted, distant(api), reply{delay: 2 * sec})})
		w := keepBusy(t, 8, tr, hostA)
		time.Sleep(lifted)
		wantInRange(t, "the learned rate", learnedLimit(tr, polite.GateRate).PerSecond, 0.2, 1)
		return tr, w
	}
	bubble(t, "under load", func(t *testing.T) {
		tr, w := start(t)
		time.Sleep(5*time.Minute + 5*sec)
		wantNothingLearned(t, tr)
		wantInRange(t, "goodput", w.goodput(20*sec), 3.6, 4.4)
	})
	bubble(t, "while idle", func(t *testing.T) {
		tr, w := start(t)
		w.stop()
		time.Sleep(5*time.Minute + 5*sec)
		for _, r := range gets(t.Context(), 8, tr, hostA)() {
			wantInRange(t, "a call's time", r.took, 2*sec, 2*sec)
		}
	})
}

// These refusals come at any load, so slowing down can only lose.
func TestNoiseIsNotLearned(t *testing.T) {
	for name, c := range map[string]struct {
		status int
		share  float64
	}{
		"429 to 1%": {429, 0.01}, "429 to 10%": {429, 0.1}, "503 to 5%": {503, 0.05}, "503 to 20%": {503, 0.2},
	} {
		t.Run(name, func(t *testing.T) {
			goodput := func(a polite.Adaptive) (perSecond float64) {
				synctest.Test(t, func(t *testing.T) {
					base := newFake(func(n int, _ *http.Request) reply {
						if luck(n) < c.share {
							return reply{status: c.status, delay: 20 * ms}
						}
						return reply{delay: 400*ms + tenfold(-n)/10}
					})
					tr := newTransport(t, polite.Config{Base: base, Retry: noRetries, Adaptive: a})
					span := 2 * time.Minute
					if a.Off {
						span /= 4
					}
					perSecond = keepBusy(t, 8, tr, hostA).goodput(span)
				})
				return perSecond
			}
			wantInRange(t, "goodput over that with no learning", goodput(polite.Adaptive{})/goodput(noLearning), 0.9, 1.1)
		})
	}
}

func TestLatencyFindsAQueue(t *testing.T) {
	for name, length := range map[string]func(int) time.Duration{
		"even calls": func(int) time.Duration { return 1100 * ms }, "uneven calls": tenfold,
	} {
		bubble(t, name, func(t *testing.T) {
			tr := newTransport(t, polite.Config{Base: queueingServer(8, length), Adaptive: polite.Adaptive{Latency: true}})
			w := keepBusy(t, 64, tr, hostA)
			time.Sleep(90 * sec)
			wantInRange(t, "share of the server's capacity used", w.goodput(time.Minute)/(8/1.1), 0.85, 1.1)
			l := learnedLimit(tr, polite.GateWorkers)
			wantInRange(t, "the limit", l.Workers, 7, 20)
			if l.Source != polite.SourceLatency {
				t.Errorf("the limit's source is %q", l.Source)
			}
		})
	}
}

func TestQueueIsLeftAloneUnlessLatencyIsSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTransport(t, polite.Config{Base: queueingServer(8, tenfold)})
		keepBusy(t, 64, tr, hostA)
		time.Sleep(time.Minute)
		synctest.Wait()
		wantInRange(t, "in flight", tr.Stats().InFlight, 64, 64)
		wantNothingLearned(t, tr)
	})
}

func TestLatencyIsNotFooledByCallsThatVaryTenfold(t *testing.T) {
	for name, length := range map[string]func(int) time.Duration{
		"spread evenly": tenfold,
		"short or long": func(n int) time.Duration { return 200*ms + time.Duration(2*luck(n))*1800*ms },
	} {
		bubble(t, name, func(t *testing.T) {
			base := newFake(func(n int, _ *http.Request) reply { return reply{delay: length(n)} })
			w := keepBusy(t, 32, newTransport(t, polite.Config{Base: base, Adaptive: polite.Adaptive{Latency: true}}), hostA)
			wantInRange(t, "share of full speed", w.goodput(90*sec)/(32/1.1), 0.85, 1.1)
		})
	}
}
