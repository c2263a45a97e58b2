package quota_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/polite/polite/internal/dialect"
	"github.com/polite/polite/internal/quota"
)

const (
	ms  = time.Millisecond
	sec = time.Second
)

var request = quota.CostOf(0, 0)

func window(limit, remaining int64, reset time.Duration) dialect.Quota {
	return dialect.Quota{Limit: limit, Remaining: remaining, Reset: reset}
}

func bucket(limit, remaining int64, full time.Duration) dialect.Quota {
	return dialect.Quota{Limit: limit, Remaining: remaining, Reset: full, Refills: true}
}

// A client is a Tracker with a clock, whose requests all cost the same.
type client struct {
	quota.Tracker
	t    *testing.T
	now  time.Duration
	cost quota.Cost
}

// told returns a client that has had one answer, which reported the given quotas.
func told(t *testing.T, quotas ...dialect.Quota) *client {
	c := &client{t: t, now: time.Hour, cost: request}
	c.answer(c.send(), quotas...)
	return c
}

func (c *client) send() quota.Mark { return c.Sent(c.now, c.cost) }

func (c *client) answer(m quota.Mark, quotas ...dialect.Quota) {
	c.Landed(c.cost)
	c.Hear(c.now, m, &dialect.Reading{Quotas: quotas})
}

// wantRoom sends all that may leave at once, up to 1,000, and checks how many did.
func (c *client) wantRoom(want int) (sent []quota.Mark) {
	c.t.Helper()
	for at, _ := c.ReadyAt(c.now, c.cost); at <= c.now && len(sent) < 1000; at, _ = c.ReadyAt(c.now, c.cost) {
		sent = append(sent, c.send())
	}
	if len(sent) != want {
		c.t.Fatalf("%d left at once, want %d", len(sent), want)
	}
	return sent
}

func (c *client) wantWait(want time.Duration, wantSure bool) {
	c.t.Helper()
	if at, sure := c.ReadyAt(c.now, c.cost); (at-c.now).Round(ms) != want || sure != wantSure {
		c.t.Errorf("the wait is %v (sure: %t), want %v (%t)", at-c.now, sure, want, wantSure)
	}
}

func TestNoQuotaHoldsNothing(t *testing.T) { told(t).wantRoom(1000) }

func TestAStaleAnswerNeverRaisesWhatRemains(t *testing.T) {
	for name, c := range map[string]struct {
		apart        time.Duration
		stale, fresh dialect.Quota
	}{
		"window":                     {sec, window(40, 30, time.Minute), window(40, 3, time.Minute)},
		"window about to end":        {ms, window(40, 30, sec), window(40, 3, sec)},
		"window with no reset":       {ms, window(40, 30, dialect.Unknown), window(40, 3, dialect.Unknown)},
		"window before this one":     {sec, window(40, 30, 0), window(40, 3, time.Minute)},
		"bucket":                     {sec, bucket(40, 30, time.Minute), bucket(40, 3, time.Hour)},
		"bucket, sent side by side":  {ms, bucket(40, 30, time.Minute), bucket(40, 3, time.Hour)},
		"bucket, swapped on the way": {-ms, bucket(40, 30, time.Minute), bucket(40, 4, time.Hour)},
	} {
		t.Run(name, func(t *testing.T) {
			cl := told(t)
			stale := cl.send()
			cl.now += max(c.apart, -c.apart)
			fresh := cl.send()
			if c.apart < 0 {
				stale, fresh = fresh, stale
			}
			cl.now += 10 * ms
			cl.answer(fresh, c.fresh)
			before := cl.Quotas(cl.now)[0].Remaining
			cl.answer(stale, c.stale)
			if after := cl.Quotas(cl.now)[0].Remaining; after > c.fresh.Remaining || after < before {
				t.Errorf("%d remain, and %d did before; the fresh answer said %d", after, before, c.fresh.Remaining)
			}
		})
	}
}

func TestRequestsInFlightAreCounted(t *testing.T) {
	for _, q := range []dialect.Quota{window(40, 10, time.Minute), bucket(40, 10, time.Minute)} {
		c := told(t)
		first := c.send()
		for range 4 {
			c.send()
		}
		c.answer(first, q)
		c.wantRoom(6)
	}
}

func TestUnsentGivesBackARequestsPlace(t *testing.T) {
	for _, q := range []dialect.Quota{window(40, 3, time.Minute), bucket(40, 3, time.Minute)} {
		c := told(t, q)
		c.wantRoom(3)
		c.Unsent(c.now, c.cost)
		c.wantRoom(1)
	}
}

func TestEachUnitIsChargedItsOwnCost(t *testing.T) {
	for unit, want := range map[dialect.Unit]int{dialect.Requests: 600, dialect.Tokens: 4, dialect.InputTokens: 6, dialect.OutputTokens: 12} {
		c := told(t, dialect.Quota{Unit: unit, Limit: 1000, Remaining: 600, Reset: time.Minute})
		c.cost = quota.CostOf(100, 50)
		c.wantRoom(want)
	}
}

func TestASpentTokenQuotaHoldsARequestOfUnknownCost(t *testing.T) {
	told(t, dialect.Quota{Unit: dialect.Tokens, Limit: 1000, Reset: time.Minute}).wantWait(time.Minute, true)
}

func TestTheLongestWaitAmongQuotasBinds(t *testing.T) {
	minute, hour, day := window(10, 0, time.Minute), window(100, 0, time.Hour), window(1000, 500, 24*time.Hour)
	minute.Name, hour.Name, day.Name = "minute", "hour", "day"
	told(t, minute, hour, day).wantWait(time.Hour, true)
	told(t, day, hour, minute).wantWait(time.Hour, true)
}

func TestForgetLiftsAWait(t *testing.T) {
	c := told(t, window(10, 0, time.Hour))
	c.Forget()
	c.wantRoom(1000)
}

func TestTheQuotaLongestUnheardOfMakesRoomForANewOne(t *testing.T) {
	c := told(t)
	for i := range 20 {
		regular, passing := window(100, int64(99-i), time.Hour), window(10, 5, time.Hour)
		regular.Name, passing.Name = "regular", strconv.Itoa(i)
		c.now += ms
		c.answer(c.send(), passing, regular)
	}
	var names []string
	for _, q := range c.Quotas(c.now) {
		names = append(names, q.Name)
	}
	slices.Sort(names)
	if want := []string{"13", "14", "15", "16", "17", "18", "19", "regular"}; !slices.Equal(names, want) {
		t.Errorf("following %q, want %q", names, want)
	}
}

func TestQuotasShowsEachAsItStandsNow(t *testing.T) {
	w, b := window(100, 10, 30*sec), bucket(100, 40, time.Minute)
	b.Name = "bucket"
	c := told(t, w, b)
	c.send()
	w.Remaining, w.Reset, b.Remaining, b.Reset = 9, 20*sec, 49, 50*sec
	if got := c.Quotas(c.now + 10*sec); !slices.Equal(got, []dialect.Quota{w, b}) {
		t.Errorf("after 10s: %+v", got)
	}
	b.Remaining, b.Reset = 100, 0
	if got := c.Quotas(c.now + time.Hour); !slices.Equal(got, []dialect.Quota{b}) {
		t.Errorf("after the window's end: %+v", got)
	}
}

func TestOnlyAQuotaWithTooLittleAndATimeExplainsARefusal(t *testing.T) {
	tokens := func(remaining int64) dialect.Quota {
		return dialect.Quota{Unit: dialect.Tokens, Remaining: remaining, Reset: sec}
	}
	for name, c := range map[string]struct {
		quota           dialect.Quota
		explains, spent bool
	}{
		"spent":              {window(10, 0, sec), true, true},
		"one left":           {window(10, 1, sec), false, false},
		"spent with no time": {window(10, 0, dialect.Unknown), false, false},
		"too few tokens":     {tokens(149), true, false},
		"just enough tokens": {tokens(150), false, false},
	} {
		r := &dialect.Reading{Quotas: []dialect.Quota{c.quota}}
		if explains, spent := quota.Explains(r, quota.CostOf(100, 50)), quota.Spent(r); explains != c.explains || spent != c.spent {
			t.Errorf("%s: Explains is %t and Spent %t", name, explains, spent)
		}
	}
}
