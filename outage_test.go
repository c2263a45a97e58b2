package polite_test

import (
	"errors"
	"net"
	"net/http"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
)

// runToAnOutage is how many failures in a row mark a host down.
const runToAnOutage = 6

// knockDown makes that run, over a Transport that does not retry.
func knockDown(t *testing.T, rt http.RoundTripper, url string, header ...string) {
	t.Helper()
	for range runToAnOutage {
		if r := get(t.Context(), rt, url, header...); errors.Is(r.err, polite.ErrHostDown) {
			t.Fatalf("refused before the run was complete: %v", r.err)
		}
	}
}

func TestCallersWaitOutAnOutageWhileOneProbeGoes(t *testing.T) {
	for _, status := range []int{500, 502, 503} {
		bubble(t, strconv.Itoa(status), func(t *testing.T) {
			sick, well := script(reply{status: status, delay: 100 * ms}), script(reply{delay: 100 * ms})
			tr := newTransport(t, polite.Config{Base: mendedAfter(time.Minute, sick, well)})
			wantStatus(t, 200, gets(t.Context(), 40, tr, hostA)()...)

			probes := sick.times("")[40:]
			wantInRange(t, "probes in a minute", len(probes), 5, 12)
			wantInRange(t, "probes at once", busiest(probes, 100*ms), 1, 1)
			back := well.times("")
			if len(back) != 40 {
				t.Fatalf("%d calls reached the mended host, want 40", len(back))
			}
			wantInRange(t, "the first success", back[0], time.Minute, 71*sec)
			wantInRange(t, "the first wave after it", busiest(back[1:10], ms), 1, 8)
			wantInRange(t, "the time to clear the backlog", back[39]-back[0], 0, 10*sec)
		})
	}
}

func TestSlowProbeIsNotJoinedByAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := script(reply{status: 500, delay: 15 * sec})
		tr := newTransport(t, polite.Config{Base: base, Retry: noRetries})
		knockDown(t, tr, hostA)
		wantStatus(t, 500, gets(t.Context(), 4, tr, hostA)()...)
		wantInRange(t, "the most in flight", base.peak(), 1, 1)
	})
}

func TestOutageIsWaitedOutOnlyUpToPauseMax(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := script(reply{status: 502})
		tr := newTransport(t, polite.Config{Base: mendedAfter(30*sec, base, reply{}), Retry: noRetries, Pause: polite.Pause{Max: 20 * sec}})
		knockDown(t, tr, hostA)
		probes := 0
		for _, r := range gets(t.Context(), 30, tr, hostA)() {
			if r.status == 502 {
				probes++
			} else {
				wantRefusal(t, r, polite.ErrHostDown, 20*sec)
			}
		}
		wantInRange(t, "probes", probes, 3, 7)

		e := refusal(t, get(t.Context(), tr, hostA), polite.ErrHostDown, 0)
		wantMention(t, e, "a.test", "502", "next probe")
		time.Sleep(10 * sec)
		wantStatus(t, 200, get(t.Context(), tr, hostA))
		wantStatus(t, 200, gets(t.Context(), 10, tr, hostA)()...)
	})
}

func TestOutageIsWaitedOutHoweverLongIfPauseMaxIsNegative(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTransport(t, polite.Config{Base: mendedAfter(10*time.Minute, reply{status: 500}, reply{}), Pause: polite.Pause{Max: -1}})
		wantStatus(t, 200, gets(t.Context(), 100, tr, hostA)()...)
	})
}

func TestDeadlineBeforeTheNextProbeIsRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTransport(t, polite.Config{Base: reply{status: 500}, Retry: noRetries})
		knockDown(t, tr, hostA)
		if e := refusal(t, get(within(t, 100*ms), tr, hostA), polite.ErrWaitTooLong, 0); e.Gate != polite.GateOutage {
			t.Errorf("refused at the gate %q", e.Gate)
		}
	})
}

func TestUnreachableHostIsRefusedAtOnceUntilAProbeSucceeds(t *testing.T) {
	for name, err := range map[string]error{
		"connection refused": errNoConnection,
		"no such host":       &net.DNSError{Err: "no such host", Name: "a.test", IsNotFound: true},
	} {
		bubble(t, name, func(t *testing.T) {
			sick := script(reply{err: err})
			tr := newTransport(t, polite.Config{Base: mendedAfter(sec, sick, reply{}), Retry: noRetries})
			knockDown(t, tr, hostA)
			var e *polite.Error
			for range 2 {
				for _, r := range gets(t.Context(), 20, tr, hostA)() {
					if !errors.Is(r.err, err) {
						e = refusal(t, r, polite.ErrHostDown, 0)
					}
				}
				if e == nil || e.Gate != polite.GateOutage || e.Host != "a.test" || e.Wait <= 0 {
					t.Fatalf("refusal %#v, want the host, its gate and the time to the next probe", e)
				}
				time.Sleep(e.Wait)
			}
			wantMention(t, e, name)
			wantInRange(t, "attempts", sick.count(), runToAnOutage+1, runToAnOutage+1)
			wantStatus(t, 200, get(t.Context(), tr, hostA))
			wantStatus(t, 200, gets(t.Context(), 20, tr, hostA)()...)
		})
	}
}

// closedPort returns the URL of a loopback server that has stopped listening.
// One connection stays open, so that the port is not given to anyone else.
func closedPort(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	for _, connect := range []func() (net.Conn, error){func() (net.Conn, error) { return net.Dial("tcp", l.Addr().String()) }, l.Accept} {
		conn, err := connect()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
	}
	return "http://" + l.Addr().String()
}

func TestRealServerThatHasStoppedIsDown(t *testing.T) {
	var tape eventTape
	tr, url := newTransport(t, polite.Config{Retry: noRetries, OnEvent: tape.record}), closedPort(t)
	knockDown(t, tr, url)
	downs := tape.of(polite.EventDown)
	if len(downs) != 1 {
		t.Fatalf("%d outages, want 1", len(downs))
	}
	wantMention(t, downs[0].Err, "refused")
}

func TestOutageHoldsOnlyItsOwnHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTransport(t, polite.Config{Base: reply{status: 500}, Workers: 2, Retry: noRetries})
		knockDown(t, tr, hostA)
		wait := gets(t.Context(), 5, tr, hostA)
		other := script(reply{delay: 100 * ms})
		wantStatus(t, 200, gets(t.Context(), 4, tr.Wrap(other), hostB)()...)
		wantTimes(t, other.times(""), 0, 0, 100*ms, 100*ms)
		wait()
	})
}

func TestWhatIsNotAnOutage(t *testing.T) {
	for name, c := range map[string]struct {
		answer   func(n int) reply
		adaptive polite.Adaptive
	}{
		"404":               {answer: func(int) reply { return reply{status: 404} }},
		"501":               {answer: func(int) reply { return reply{status: 501} }},
		"short runs of 500": {answer: func(n int) reply { return reply{status: 200 + min(n%runToAnOutage, 1)*300} }},
		"500 when Off":      {func(int) reply { return reply{status: 500} }, noLearning},
		"no route when Off": {func(int) reply { return reply{err: errNoConnection} }, noLearning},
	} {
		bubble(t, name, func(t *testing.T) {
			base := newFake(func(n int, _ *http.Request) reply { return c.answer(n) })
			tr := newTransport(t, polite.Config{Base: base, Retry: noRetries, Adaptive: c.adaptive})
			for range 60 {
				get(t.Context(), tr, hostA)
			}
			wantTimes(t, base.times(""), make([]time.Duration, 60)...)
		})
	}
}

func TestRetriesOfBrokenPagesAreNotAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tape eventTape
		tr := newTransport(t, polite.Config{Base: reply{}, OnEvent: tape.record})
		var waits []func() []result
		for range 10 {
			waits = append(waits, gets(t.Context(), 1, tr.Wrap(reply{status: 500}), hostA+"/broken"))
			wantStatus(t, 200, get(t.Context(), tr, hostA))
		}
		for _, wait := range waits {
			wantStatus(t, 500, wait()...)
		}
		wantInRange(t, "retries", tr.Stats().Retries, 30, 30)
		wantInRange(t, "outages", len(tape.of(polite.EventDown)), 0, 0)
	})
}

func TestOldOutageIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTransport(t, polite.Config{Base: mendedAfter(sec, reply{err: errNoConnection}, reply{delay: sec}), Retry: noRetries})
		knockDown(t, tr, hostA)
		time.Sleep(2 * time.Minute)
		wantStatus(t, 200, gets(t.Context(), 10, tr, hostA)()...)
	})
}

// A connection that is reset shows no outage, so only the budget stands between it and a storm.
func TestRetryBudget(t *testing.T) {
	const calls = 300
	quick := polite.Retry{WaitMin: ms, WaitMax: ms}
	retriesOf := func(t *testing.T, tr *polite.Transport, url string, n int) int {
		base := script(reply{err: errReset, delay: ms})
		for _, r := range gets(t.Context(), n, tr.Wrap(base), url)() {
			if !errors.Is(r.err, errReset) {
				t.Fatalf("error %v, want that of the last attempt", r.err)
			}
		}
		return base.count() - n
	}
	spent := func(t *testing.T) *polite.Transport {
		tr := newTransport(t, polite.Config{Base: reply{}, Workers: 4, Retry: quick})
		wantInRange(t, "retries of a failing batch", retriesOf(t, tr, hostA, calls), 20, calls/4)
		wantInRange(t, "retries after it", retriesOf(t, tr, hostA, 10), 0, 0)
		return tr
	}

	bubble(t, "each success pays for one", func(t *testing.T) {
		tr := spent(t)
		wantStatus(t, 200, gets(t.Context(), 7, tr, hostA)()...)
		wantInRange(t, "retries", retriesOf(t, tr, hostA, 10), 7, 7)
	})
	bubble(t, "time pays for a few", func(t *testing.T) {
		tr := spent(t)
		time.Sleep(5 * sec)
		wantInRange(t, "retries", retriesOf(t, tr, hostA, 10), 5, 5)
	})
	bubble(t, "each host has its own", func(t *testing.T) {
		wantInRange(t, "retries", retriesOf(t, spent(t), hostB, 10), 30, 30)
	})
	bubble(t, "a throttle needs none", func(t *testing.T) {
		wantStatus(t, 200, get(t.Context(), spent(t).Wrap(script(throttle("1"), reply{})), hostA))
	})
	bubble(t, "the last response is kept", func(t *testing.T) {
		base := script(reply{status: 500, body: "sorry"}, reply{})
		if r := get(t.Context(), spent(t).Wrap(base), hostA); r.status != 500 || r.body != "sorry" {
			t.Errorf("got %+v, want the first attempt's response", r)
		}
	})
	bubble(t, "a whole wave that fails once is retried", func(t *testing.T) {
		base := mendedAfter(ms, reply{err: errReset, delay: sec}, reply{})
		wantStatus(t, 200, gets(t.Context(), calls, newTransport(t, polite.Config{Base: base, Workers: calls}), hostA)()...)
	})
	bubble(t, "Off has none", func(t *testing.T) {
		tr := newTransport(t, polite.Config{Workers: 4, Retry: quick, Adaptive: noLearning})
		wantInRange(t, "retries", retriesOf(t, tr, hostA, calls), 3*calls, 3*calls)
	})
}

func TestACrowdOf503sIsAnOutageOnlyIfItLasts(t *testing.T) {
	for length, outages := range map[time.Duration]int{10 * ms: 0, 500 * ms: 0, 3 * sec: 1} {
		bubble(t, length.String(), func(t *testing.T) {
			var tape eventTape
			base := mendedAfter(length, reply{status: 503, delay: ms}, reply{delay: ms})
			tr := newTransport(t, polite.Config{Base: base, OnEvent: tape.record})
			wantStatus(t, 200, gets(t.Context(), 40, tr, hostA)()...)
			wantInRange(t, "outages", len(tape.of(polite.EventDown)), outages, outages)
			wantInRange(t, "recoveries", len(tape.of(polite.EventUp)), outages, outages)
		})
	}
}
