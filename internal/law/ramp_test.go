package law

import (
	"testing"
	"time"
)

// crowd sends all that may leave at once, up to 5,000, and returns how many did.
func (r *Ramp) crowd(now time.Duration) (n int) {
	for ; n < 5000 && r.ReadyAt(now) <= now; n++ {
		r.Sent(now, 1)
	}
	return n
}

func TestTheZeroRampHoldsNothingBack(t *testing.T) {
	if got := new(Ramp).crowd(start); got != 5000 {
		t.Errorf("only %d left", got)
	}
}

func TestARampLetsTwoOutForEachSuccess(t *testing.T) {
	var r Ramp
	r.Start(start)
	for _, step := range []struct {
		name string
		do   func()
		want int
	}{
		{"at first", func() {}, 2},
		{"after a success", func() { r.Succeeded(start) }, 2},
		{"after one from before the pause", func() { r.Succeeded(start - ms) }, 0},
		{"after one is taken back", func() { r.Sent(start, -1) }, 1},
		{"after one from before the pause is", func() { r.Sent(start-ms, -1) }, 0},
		{"after starting again", func() { r.Start(start) }, 2},
	} {
		step.do()
		if got := r.crowd(start); got != step.want {
			t.Errorf("%s: %d left, want %d", step.name, got, step.want)
		}
	}
}

func TestARampDoublesWithoutAnswersAndThenEnds(t *testing.T) {
	var r Ramp
	r.Start(start)
	now, total := start, 0
	for want := 2; now < start+5*sec; want *= 2 {
		if total += r.crowd(now); total != want || r.ReadyAt(now) != now+500*ms {
			t.Fatalf("after %v: %d have left, want %d; the next is in %v", now-start, total, want, r.ReadyAt(now)-now)
		}
		now += 500 * ms
	}
	if got := r.crowd(now); got != 5000 {
		t.Errorf("at its end only %d left", got)
	}
}
