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
	s.trip = 60 * ms
	w.refused(s, count)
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

func TestAWindowIsSpentInJustOverWholeSecondsUnlessGoingSlowerLostTime(t *testing.T) {
	for name, c := range map[string]struct {
		length, wait time.Duration
		seconds      float64
	}{
		"at about the slower pace": {4500 * ms, 6 * sec, 4},
		"in one at the least":      {400 * ms, 10 * sec, 1},
		"with one to spare":        {10200 * ms, 100 * ms, 9},
		"unpaced":                  {4 * sec, 8 * sec, 0},
	} {
		w := newWindow(ran(100, c.length, c.wait), ran(100, 100*ms, 10*sec))
		var took float64
		if w.perSecond > 0 {
			took = 100 / w.perSecond
		}
		if took < c.seconds*1.01 || took > c.seconds*1.05 || w.length != c.length+c.wait {
			t.Errorf("%s: spent in %.2f s of %v, want just over %v", name, took, w.length, c.seconds)
		}
	}
}

func TestAWindowThatSlidesGivesItsCountInPieces(t *testing.T) {
	w := windowOf(100)
	w.refused(ran(10, 100*ms, sec), 12)
	w.follow()
	w.follow()
	if gaps := w.gaps(91); slices.Max(gaps[:90]) != 0 || gaps[90] == 0 {
		t.Errorf("want the first step after the 90 that are left, but the gaps are %v", gaps)
	}
	if w.refused(ran(90, 4*sec, 5*sec), 90); w.count != 100 {
		t.Errorf("the count is %d, want 100", w.count)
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
	w.refused(ran(50, 4*sec, 6*sec), 50)
	w.gaps(100 + lastStep - 1)
	if early, gone := w.left(start), w.left(start); early || !gone || w.gaps(1)[0] != 0 {
		t.Errorf("gone is %t at the last step and %t after it; want it gone, with no more steps", early, gone)
	}
}

func TestAWindowThatKeepsBeingRefusedFails(t *testing.T) {
	for name, c := range map[string]struct {
		count, refusals int
		reviewed        float64
		fails           bool
	}{
		"a few in each":          {100, 3, 100, false},
		"many in each":           {100, 20, 100, true},
		"many, but it is new":    {100, 20, 0, false},
		"many, but a tiny share": {5000, 20, 100, false},
	} {
		w := windowOf(c.count)
		w.reviewed = c.reviewed
		for range 2 * (c.refusals - 1) {
			w.follow()
		}
		s := w.refused(ran(float64(c.count), 4*sec, 6*sec), c.count)
		if w.failed != c.fails || w.length == 0 != c.fails || s.accepted > float64(c.count) != c.fails {
			t.Errorf("%s: failed is %t, with a length of %v and a sample of %v", name, w.failed, w.length, s.accepted)
		}
	}
}

func TestANewWindowFailsIfItsCountComesInManyPieces(t *testing.T) {
	w := windowOf(100)
	for range 10 {
		w.refused(ran(10, 10*ms, sec), 10)
	}
	if !w.failed {
		t.Error("it has not failed")
	}
}

func TestANewWindowFailsIfMuchLessGetsThrough(t *testing.T) {
	w := windowOf(100)
	for range 10 {
		w.follow()
	}
	if w.refused(ran(20, sec, 9*sec), 20); !w.failed {
		t.Error("it has not failed")
	}
}
