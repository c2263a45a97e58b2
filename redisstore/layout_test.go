package redisstore

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/polite/polite"
)

// Releases run side by side during a deploy. If these tests need changing, so
// does the version in keyPrefix, and docs/redis.md.
var (
	layoutClaim = polite.Claim{
		Host: "c0ffee", Weight: 2, Costs: []int{30},
		Shared:  polite.Limits{Workers: 4, Budgets: []polite.Budget{{Name: "input tokens", Rate: polite.Rate{N: 60, Per: time.Minute, Burst: 60}}}},
		PerHost: polite.Limits{Rate: polite.PerMinute(60)},
	}
	layoutStrings = map[string]string{
		"all:budget:input+tokens": "1893456002000000 58 60 1893456002000000 30 1893456000000000:30",
		"all:line":                "P 1893456003000000 1893456003600000 4 slots=2,budget:input+tokens=30\n",
		"host:c0ffee:rate":        "1893456002000000 0.998 2 1893456002000000 1 1893456000000000:1",
		"host:c0ffee:line":        "P 1893456003000000 1893456003600000 0 rate=1\n",
		"host:c0ffee:pause":       "1893456008000000 1893456003000000",
	}
	layoutSlots = []redis.Z{{Member: "total", Score: -4}, {Member: "P:1:2", Score: 1893456010000000}, {Member: "P:2:2", Score: 1893456012000000}}
)

func TestLayoutWritten(t *testing.T) {
	b, c := newBench(t), layoutClaim
	s, prefix := b.store(), "polite:v1:{"+b.name+"}:"
	s.process = "P"
	g := granted(t, s, c)
	s.keeper.Stop()
	b.sleep(2 * time.Second)
	granted(t, s, c)
	b.sleep(time.Second)
	refused(t, s, c, polite.GateBudget)
	s.Report(polite.Report{Claim: c, Lease: g.Lease, Pause: 5 * time.Second})

	got := map[string]string{}
	for _, key := range commonBackend(t).each(t, "keys", "*"+b.name+"*") {
		if ttl := b.client.PTTL(t.Context(), key).Val(); ttl <= 0 || ttl > 2*time.Minute {
			t.Errorf("%s expires in %v", key, ttl)
		}
		if key != prefix+"all:slots" {
			got[strings.TrimPrefix(key, prefix)] = b.client.Get(t.Context(), key).Val()
		}
	}
	if !maps.Equal(got, layoutStrings) {
		t.Errorf("got  %q\nwant %q", got, layoutStrings)
	}
	if got := b.client.ZRangeWithScores(t.Context(), prefix+"all:slots", 0, -1).Val(); !slices.Equal(got, layoutSlots) {
		t.Errorf("slots are %v, want %v", got, layoutSlots)
	}
}

func TestLayoutRead(t *testing.T) {
	b, c := newBench(t), layoutClaim
	s, prefix := b.store(), "polite:v1:{"+b.name+"}:"
	for key, value := range layoutStrings {
		must(t, b.client.Set(t.Context(), prefix+key, value, time.Minute).Err())
	}
	must(t, b.client.ZAdd(t.Context(), prefix+"all:slots", layoutSlots...).Err())

	b.sleep(3 * time.Second)
	if g := refused(t, s, c, polite.GatePause); g.Wait != 5*time.Second {
		t.Errorf("the pause has %v left, want 5s", g.Wait)
	}
	other := slotClaim(4, 1)
	refused(t, s, other, polite.GateWorkers)
	b.sleep(56 * time.Second)
	refused(t, s, c, polite.GateBudget)
	b.sleep(time.Second)
	granted(t, s, c)
}
