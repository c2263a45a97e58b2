package law

import (
	"slices"
	"testing"
	"time"
)

// windowOf returns a window of ten seconds, just after a refusal that took 60 ms.
func windowOf(count int) *window {
	s := ran(float64(count), 4*sec, 6*sec)
	w := newWindow(s, ran(float64(count), sec, 9*sec))
	w.refused(start, Outcome{Stamp: Stamp{At: start - 60*ms}}, s, count)
	return &w
}

// gaps sends n requests, and returns the wait that each leaves for the next.
func (w *window) gaps(n int) (gaps []time.Duration) {
	for range n {
		w.next = start
		w.left(start)
		gaps = append(gaps, w.next-start)
	}
	return gaps
}

func TestAWindowKeepsTheSlowerPaceUnlessThatLostTime(t *testing.T) {
	faster, slower, late := ran(100, sec, 9*sec), ran(100, 4*sec, 6*sec), ran(100, 4*sec, 7*sec)
	if w := newWindow(slower, faster); w.perSecond != slower.offered || w.length != 10*sec {
		t.Errorf("%v a second over %v", w.perSecond, w.length)
	}
	if w := newWindow(late, faster); w.perSecond != 0 {
		t.Errorf("it keeps %v a second, which lost a tenth", w.perSecond)
	}
}

func TestAWindowsCountIsSpentFreelyAndItsEdgeCrossedInQuickeningSteps(t *testing.T) {
	w := windowOf(100)
	w.follow() // so it held only 99
	if free := w.gaps(99); slices.Max(free) != 0 {
		t.Errorf("within the count, a request waits %v", slices.Max(free))
	}
	if got, want := w.gaps(4), []time.Duration{120 * ms, 60 * ms, 40 * ms, 30 * ms}; !slices.Equal(got, want) {
		t.Errorf("the steps are %v, want %v", got, want)
	}
}

func TestASmallCountIsNotSteppedOver(t *testing.T) {
	if got := slices.Max(windowOf(10).gaps(40)); got != 0 {
		t.Errorf("a request waits %v", got)
	}
}

func TestAWindowHasGoneWhenFarMoreThanItsHighestCountIsAccepted(t *testing.T) {
	w := windowOf(100)
	w.refused(start, Outcome{}, ran(50, 4*sec, 6*sec), 50)
	w.gaps(100 + lastStep - 1)
	if early, gone := w.left(start), w.left(start); early || !gone || w.gaps(1)[0] != 0 {
		t.Errorf("gone is %t at the last step and %t after it; want it gone, with no more steps", early, gone)
	}
}

func TestAWindowThatKeepsBeingRefusedFails(t *testing.T) {
	for name, c := range map[string]struct {
		count, refusals int
		fails           bool
	}{
		"a few in each":          {100, 3, false},
		"many in each":           {100, 20, true},
		"many, but a tiny share": {5000, 20, false},
	} {
		w := windowOf(c.count)
		for range 2 * (c.refusals - 1) {
			w.follow()
		}
		s := w.refused(start, Outcome{}, ran(float64(c.count), 4*sec, 6*sec), c.count)
		if w.failed != c.fails || w.length == 0 != c.fails || s.accepted > float64(c.count) != c.fails {
			t.Errorf("%s: failed is %t, with a length of %v and a sample of %v", name, w.failed, w.length, s.accepted)
		}
	}
}
