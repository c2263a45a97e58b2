package quota_test

import (
	"testing"
	"time"

	"github.com/polite/polite/internal/dialect"
	"github.com/polite/polite/internal/quota"
)

func TestAWindowIsSpentFreelyAndThenWaitedOut(t *testing.T) {
	c := told(t, window(100, 60, time.Minute))
	sent := c.wantRoom(60)
	c.wantWait(time.Minute, false) // those in flight may not all be counted
	for i, m := range sent {
		c.answer(m, window(100, int64(59-i), time.Minute))
	}
	c.wantWait(time.Minute, true)
}

func TestARequestThatAWindowDidNotCountFreesItsPlace(t *testing.T) {
	c := told(t, window(100, 2, time.Minute))
	c.answer(c.wantRoom(2)[0], window(100, 2, time.Minute))
	c.wantRoom(1)
}

func TestAWindowEndsAtTheEarliestOfItsRoundedResets(t *testing.T) {
	c := told(t, window(100, 2, 10*sec))
	c.now += 400 * ms
	c.answer(c.send(), window(100, 1, 9*sec))
	c.now += 400 * ms
	c.answer(c.send(), window(100, 0, 9*sec))
	c.wantWait(8600*ms, true)
}

func TestTheNextWindowIsAssumedWholeUntilAnAnswerSays(t *testing.T) {
	c := told(t, window(100, 0, time.Minute))
	c.now += time.Minute
	sent := c.wantRoom(100)
	c.answer(sent[0], window(200, 199, time.Minute))
	c.wantRoom(100)
}

func TestALateAnswerFromTheLastWindowDoesNotSpendTheNext(t *testing.T) {
	c := told(t, window(100, 1, 5*sec))
	late := c.send()
	c.now += 5 * sec
	c.ReadyAt(c.now, c.cost)
	c.answer(late, window(100, 0, 5*sec))
	c.wantRoom(100)
}

func TestAWindowThatMayNotComeBackWholeIsAskedWithOneRequest(t *testing.T) {
	for name, prepare := range map[string]func(*testing.T) *client{
		"it slides": func(t *testing.T) *client {
			c := told(t, window(100, 0, sec))
			c.now += sec
			c.ReadyAt(c.now, c.cost)
			c.answer(c.send(), window(100, 0, sec))
			return c
		},
		"it has no size":  func(t *testing.T) *client { return told(t, window(dialect.Unknown, 0, sec)) },
		"it has no reset": func(t *testing.T) *client { return told(t, window(100, 0, dialect.Unknown)) },
	} {
		t.Run(name, func(t *testing.T) {
			c := prepare(t)
			c.wantWait(sec, true)
			c.now += sec
			c.answer(c.wantRoom(1)[0], window(100, 7, time.Minute))
			c.wantRoom(7)
		})
	}
}

func TestAGuessAtAWindowDoesNotOutliveItsRequests(t *testing.T) {
	c := told(t, window(2, 0, sec))
	c.now += sec
	c.wantRoom(2)
	c.now += time.Minute // they hang
	c.wantRoom(2)
	for range 4 { // they fail, with no headers
		c.Landed(c.cost)
	}
	c.wantRoom(1)
}

func TestANewerAnswerMayStartAWindowEarly(t *testing.T) {
	c := told(t, window(100, 1, time.Minute))
	c.now += sec
	c.answer(c.send(), window(100, 99, time.Hour))
	c.wantRoom(99)
}

func TestAThrottlesOwnWaitReplacesASpentWindowsReset(t *testing.T) {
	c := told(t)
	m := c.send()
	c.Landed(c.cost)
	c.Hear(c.now, m, &dialect.Reading{Throttled: true, Named: true, Wait: 5 * sec, Quotas: []dialect.Quota{window(100, 0, time.Hour)}})
	c.wantWait(5*sec, true)
}

func TestARequestAboveAWholeQuotaGoesWhenThatIsFull(t *testing.T) {
	for _, q := range []dialect.Quota{window(100, 100, time.Minute), bucket(100, 100, 0)} {
		q.Unit = dialect.Tokens
		c := told(t, q)
		c.cost = quota.CostOf(500, 0)
		c.wantRoom(1)
	}
}
