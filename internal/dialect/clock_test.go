package dialect

import (
	"testing"
	"time"
)

func TestEpochsOnEitherClock(t *testing.T) {
	bubble, today := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2026, 3, 10, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		now  time.Time
		text string
		want time.Duration
	}{
		{bubble, "946684830", 30 * time.Second},
		{bubble, "946684830500", 30500 * time.Millisecond},
		{bubble, "946684790", 0},
		{bubble, "86400", 24 * time.Hour},
		{bubble, "999999999", 999999999 * time.Second},
		{today, "999999999", 999999999 * time.Second},
	} {
		clock := clock{now: func() time.Time { return c.now }}
		if got, _ := clock.parse(c.text); got != c.want {
			t.Errorf("in %d, %s is %v, want %v", c.now.Year(), c.text, got, c.want)
		}
	}
}
