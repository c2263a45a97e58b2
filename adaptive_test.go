package polite_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/politetest"
)

func TestConcurrencyGrowsByOneAfterARoundOfSuccesses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTransport(t, polite.Config{Base: reply{delay: sec}, Workers: 16, Adaptive: polite.Adaptive{Start: 3}})
		var limits []int
		for range 7 {
			wantStatus(t, 200, get(t.Context(), tr, hostA))
			limits = append(limits, learnedLimit(tr, polite.GateWorkers).Workers)
		}
		if want := []int{3, 3, 4, 4, 4, 4, 5}; !slices.Equal(limits, want) {
			t.Errorf("limits after each success %v, want %v", limits, want)
		}
	})
}

func TestLowStartGrowsToTheCeiling(t *testing.T) {
	for name, c := range map[string]struct{ start, firstWave int }{
		"unset": {0, 16}, "low": {2, 2}, "above the ceiling": {100, 16},
	} {
		bubble(t, name, func(t *testing.T) {
			base := script(reply{delay: sec})
			tr := newTransport(t, polite.Config{Base: base, Workers: 16, Adaptive: polite.Adaptive{Start: c.start}})
			wait := gets(t.Context(), 200, tr, hostA)
			wantInRange(t, "the first wave", base.count(), c.firstWave, c.firstWave)
			wantStatus(t, 200, wait()...)
			wantInRange(t, "the most in flight", base.peak(), 16, 16)
			wantNothingLearned(t, tr)
		})
	}
}

func TestEpisodeOfTimeoutsHalvesConcurrencyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tape eventTape
		tr := newTransport(t, polite.Config{
			Base: reply{delay: time.Hour}, Workers: 32, AttemptTimeout: sec, Retry: noRetries, OnEvent: tape.record,
		})
		crowd(32, func(i int) result {
			time.Sleep(time.Duration(i) * ms)
			return get(t.Context(), tr, hostA)
		})()
		wantInRange(t, "cuts", len(tape.of(polite.EventLimit)), 1, 1)
		wantInRange(t, "the limit", learnedLimit(tr, polite.GateWorkers).Workers, 14, 16)
	})
}

// A cut for each of the 24 refusals would leave one slot.
func TestEpisodeOfThrottlesCutsConcurrencyToWhatWasAccepted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTransport(t, polite.Config{Workers: 32, Retry: noRetries, Base: newFake(func(n int, _ *http.Request) reply {
			if n < 8 {
				return reply{delay: sec}
			}
			return reply{status: 429, delay: time.Duration(n) * ms}
		})})
		gets(t.Context(), 32, tr, hostA)()
		wantInRange(t, "the limit", learnedLimit(tr, polite.GateWorkers).Workers, 8, 8)
	})
}

func TestHiddenCapIsFollowedAndForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &politetest.API{Workers: 8, Latency: sec, NoRetryAfter: true}
		tr := newTransport(t, polite.Config{Workers: 24, Base: mendedAfter(2*time.Minute, distant(api), reply{delay: sec})})
		w := keepBusy(t, 24, tr, hostA)
		time.Sleep(30 * sec)
		before := api.Stats()
		wantInRange(t, "goodput under the cap", w.goodput(90*sec), 7, 8.1)
		wantInRange(t, "share refused", refusedSince(before, api), 0, 0.05)

		time.Sleep(time.Minute)
		wantNothingLearned(t, tr)
		wantInRange(t, "goodput without it", w.goodput(10*sec), 21, 27)
		wantInRange(t, "calls lost", w.lost.Load(), 0, 0)
	})
}

func TestConcurrencyIsNeverCutBelowMin(t *testing.T) {
	for name, base := range map[string]http.RoundTripper{
		"timeouts":  reply{delay: time.Hour},
		"throttles": distant(&politetest.API{Workers: 1, Latency: 900 * ms, NoRetryAfter: true}),
	} {
		bubble(t, name, func(t *testing.T) {
			var tape eventTape
			tr := newTransport(t, polite.Config{Base: base, Workers: 32, AttemptTimeout: sec, Adaptive: polite.Adaptive{Min: 20}, OnEvent: tape.record})
			keepBusy(t, 32, tr, hostA)
			time.Sleep(30 * sec)
			lowest := 32
			for _, e := range tape.of(polite.EventLimit) {
				if e.Workers > 0 {
					lowest = min(lowest, e.Workers)
				}
			}
			wantInRange(t, "the lowest limit", lowest, 20, 20)
		})
	}
}

func TestLearningNeverRaisesAConfiguredLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := mendedAfter(30*sec, distant(&politetest.API{Rate: polite.PerSecond(1)}), reply{delay: 100 * ms})
		left := script(reply{})
		tr := newTransport(t, polite.Config{Rate: polite.PerSecond(4), Base: roundTripFunc(func(req *http.Request) (*http.Response, error) {
			do(left, req)
			return server.RoundTrip(req)
		})})
		w := keepBusy(t, 8, tr, hostA)
		time.Sleep(30 * sec)
		wantInRange(t, "the learned rate", learnedLimit(tr, polite.GateRate).PerSecond, 0.3, 2)
		time.Sleep(4 * time.Minute)
		wantNothingLearned(t, tr)
		wantInRange(t, "goodput", w.goodput(20*sec), 3.9, 4.1)
		wantInRange(t, "the busiest second", busiest(left.times(""), sec), 4, 4)
	})
}

func TestServerThatRefusesNothingIsNotSlowed(t *testing.T) {
	for name, answer := range map[string]func(int, *http.Request) reply{
		"ever slower":   func(n int, _ *http.Request) reply { return reply{delay: time.Duration(n+1) * 10 * ms} },
		"uneven":        func(n int, _ *http.Request) reply { return reply{delay: tenfold(n)} },
		"missing pages": func(int, *http.Request) reply { return reply{status: 404, delay: sec} },
		"no permission": func(int, *http.Request) reply { return reply{status: 403, delay: sec} },
		"some 500s":     func(n int, _ *http.Request) reply { return reply{status: 200 + n%4/3*300, delay: tenfold(n)} },
	} {
		t.Run(name, func(t *testing.T) {
			departures := func(a polite.Adaptive) (times []time.Duration) {
				synctest.Test(t, func(t *testing.T) {
					base := newFake(answer)
					gets(t.Context(), 150, newTransport(t, polite.Config{Base: base, Workers: 8, Retry: noRetries, Adaptive: a}), hostA)()
					times = base.times("")
				})
				return times
			}
			wantTimes(t, departures(polite.Adaptive{}), departures(noLearning)...)
		})
	}
}

func TestStrayThrottlesOnlyTrimAGivenRate(t *testing.T) {
	for name, stray := range map[string]reply{"with a wait": throttle("1"), "bare": {status: 429}} {
		bubble(t, name, func(t *testing.T) {
			base := newFake(func(n int, _ *http.Request) reply {
				if n%100 == 50 {
					return stray
				}
				return reply{delay: 50 * ms}
			})
			tr := newTransport(t, polite.Config{Base: base, Rate: polite.PerSecond(10)})
			wantStatus(t, 200, gets(t.Context(), 520, tr, hostA)()...)
			wantInRange(t, "the rate after five", learnedLimit(tr, polite.GateRate).PerSecond, 9.8, 9.99)
			times := base.times("")
			wantInRange(t, "the time for 50 more", times[510]-times[460], 5*sec+ms, 5100*ms)
		})
	}
}

func TestThrottlesThatKeepComingBackCutAGivenRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &politetest.API{Rate: polite.PerSecond(5)}
		w := keepBusy(t, 16, newTransport(t, polite.Config{Base: distant(api), Rate: polite.PerSecond(20)}), hostA)
		time.Sleep(time.Minute)
		before := api.Stats()
		wantInRange(t, "goodput", w.goodput(time.Minute), 4, 5.1)
		wantInRange(t, "share refused", refusedSince(before, api), 0, 0.05)
	})
}

func TestCallersOwnDeadlineTeachesNothing(t *testing.T) {
	for name, call := range map[string]func(*testing.T, *polite.Transport) error{
		"deadline": func(t *testing.T, tr *polite.Transport) error { return get(within(t, sec), tr, hostA).err },
		"cancel": func(t *testing.T, tr *polite.Transport) error {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(sec, cancel)
			return get(ctx, tr, hostA).err
		},
		"Client.Timeout": func(_ *testing.T, tr *polite.Transport) error {
			_, err := (&http.Client{Transport: tr, Timeout: sec}).Get(hostA)
			return err
		},
	} {
		bubble(t, name, func(t *testing.T) {
			// The caller gives up during the dial, which then looks like a failure to connect.
			tr := newTransport(t, polite.Config{AttemptTimeout: time.Minute, Base: roundTripFunc(func(req *http.Request) (*http.Response, error) {
				<-req.Context().Done()
				return nil, errors.Join(errNoConnection, req.Context().Err())
			})})
			for range 3 {
				for _, r := range crowd(16, func(int) result { return result{err: call(t, tr)} })() {
					if r.err == nil || errors.Is(r.err, polite.ErrHostDown) {
						t.Fatalf("error %v, want the caller's own", r.err)
					}
				}
			}
			wantNothingLearned(t, tr)
			if s := tr.Stats(); s.Sent != 48 || s.Failed != 0 {
				t.Errorf("%d sent and %d failed, want 48 and 0", s.Sent, s.Failed)
			}
		})
	}
}

func TestWhatOneHostTeachesDoesNotSlowAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTransport(t, polite.Config{Base: distant(&politetest.API{Rate: polite.PerSecond(2), NoRetryAfter: true})})
		keepBusy(t, 16, tr, hostA)
		time.Sleep(30 * sec)
		wantInRange(t, "the learned rate", learnedLimit(tr, polite.GateRate).PerSecond, 0.5, 4)
		other := script(reply{delay: sec})
		wantStatus(t, 200, gets(t.Context(), 4, tr.Wrap(other), hostB)()...)
		wantTimes(t, other.times(""), 0, 0, 0, 0)
	})
}

func TestAdaptiveOffLearnsNothingButStillPauses(t *testing.T) {
	bubble(t, "bare throttles", func(t *testing.T) {
		base := script(reply{status: 429, delay: sec})
		tr := newTransport(t, polite.Config{Base: base, Workers: 8, Retry: noRetries, Adaptive: polite.Adaptive{Off: true, Start: 1}})
		wantStatus(t, 429, gets(t.Context(), 80, tr, hostA)()...)
		wantInRange(t, "the last of ten full waves", base.times("")[79], 9*sec, 9*sec)
		wantNothingLearned(t, tr)
	})
	bubble(t, "a named wait", func(t *testing.T) {
		base := script(throttle("7"), reply{})
		tr := newTransport(t, polite.Config{Base: base, Retry: noRetries, Adaptive: noLearning})
		wantStatus(t, 429, get(t.Context(), tr, hostA))
		wantStatus(t, 200, get(t.Context(), tr, hostA))
		wantTimes(t, base.times(""), 0, 7*sec)
	})
}

func TestBriefBlackoutIsNotPaidForWithMinutes(t *testing.T) {
	for name, c := range map[string]struct {
		sick   reply
		length time.Duration
	}{
		"429 with Retry-After": {throttle("1"), 5 * sec},
		"bare 429":             {reply{status: 429, delay: 20 * ms}, 5 * sec},
		"hang":                 {reply{delay: time.Hour}, 15 * sec},
	} {
		for given, rate := range map[string]polite.Rate{"no rate": {}, "given rate": polite.PerSecond(16)} {
			bubble(t, name+"/"+given, func(t *testing.T) {
				well := reply{delay: 500 * ms}
				base := mendedAfter(10*sec, well, mendedAfter(10*sec+c.length, c.sick, well))
				w := keepBusy(t, 8, newTransport(t, polite.Config{Base: base, Rate: rate, AttemptTimeout: sec}), hostA)
				time.Sleep(10*sec + c.length + time.Minute)
				wantInRange(t, "goodput a minute after the host is well", w.goodput(10*sec), 12, 17)
			})
		}
	}
}

func TestStartAboveTheCeilingIsNotShownAsALimit(t *testing.T) {
	tr := newTransport(t, polite.Config{Base: reply{}, Workers: 16, Adaptive: polite.Adaptive{Start: 100}})
	get(t.Context(), tr, hostA)
	wantNothingLearned(t, tr)
}
