//go:build unix

package redisstore

import (
	"flag"
	"syscall"
	"testing"
	"time"

	"github.com/polite/polite"
)

var outageLength = flag.Duration("outage", 1500*time.Millisecond, "how long TestFleetOutlivesRedis keeps Redis away")

func TestFleetOutlivesRedis(t *testing.T) {
	b := ownBackend(t).real(t)
	signal := func(sig syscall.Signal) {
		for _, s := range b.nodes {
			must(t, s.Signal(sig))
		}
	}
	f := newFleet(t, b, orders{Rate: polite.PerSecond(200), Workers: 16, Options: Options{Peers: 4}}, nil)
	for range 4 {
		f.start(8, 0)
	}
	f.await(time.Now(), false)

	for _, outage := range []struct {
		name       string
		begin, end func()
	}{
		{"frozen", func() { signal(syscall.SIGSTOP) }, func() { signal(syscall.SIGCONT) }},
		{"killed", b.kill, func() { b.restart(t) }},
	} {
		time.Sleep(rejoinSpread + 200*time.Millisecond)
		outage.begin()
		fell := f.await(time.Now(), true)
		from := time.Now()
		time.Sleep(*outageLength)
		rate := float64(len(f.between(from, time.Now()))) / time.Since(from).Seconds()
		outage.end()
		back := f.await(time.Now(), false)
		t.Logf("%s: all fell back in %v, sent %.0f a second, and rejoined in %v", outage.name, fell, rate, back)
		if back > 2*time.Second {
			t.Errorf("%s: sharing resumed too late", outage.name)
		}
	}
	time.Sleep(rejoinSpread + time.Second)
	f.stop()
	f.checkRate()
}
