package law

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func (d *outage) answer(now time.Duration, kind Kind, seqs ...uint64) {
	for _, seq := range seqs {
		d.observe(now, Outcome{Stamp: Stamp{seq: seq}, Kind: kind})
	}
}

func down(how Kind) *outage {
	d := new(outage)
	d.answer(start, how, 1, 2, 3, 4, 5, 6)
	return d
}

func TestOnlyFailuresThatWereSentInARowAreAnOutage(t *testing.T) {
	for name, c := range map[string]struct {
		served, failed []uint64 // in the order of their answers
		want           bool
	}{
		"five":                           {nil, []uint64{1, 2, 3, 4, 5}, false},
		"six":                            {nil, []uint64{1, 2, 3, 4, 5, 6}, true},
		"six, answered in any order":     {nil, []uint64{6, 1, 5, 2, 4, 3}, true},
		"ten, around one still out":      {nil, []uint64{1, 2, 3, 4, 5, 7, 8, 9, 10, 11}, false},
		"six, sent after a success":      {[]uint64{1}, []uint64{2, 3, 4, 5, 6, 7}, true},
		"six, sent before a success":     {[]uint64{7}, []uint64{1, 2, 3, 4, 5, 6}, false},
		"six, a long way from the first": {nil, []uint64{1, 2, 3, 1004, 1005, 1006}, false},
	} {
		var d outage
		d.answer(start, Success, c.served...)
		if d.answer(start, Failed, c.failed...); d.at(start).Down != c.want {
			t.Errorf("%s: Down is %t", name, !c.want)
		}
	}
}

func TestOnlyServerErrorsAndFailuresToConnectAreAnOutage(t *testing.T) {
	for kind := Unknown; kind <= Broken; kind++ {
		got := down(kind).at(start)
		if got.Down != (kind == Busy || kind == Failed || kind == Unreachable) || got.Unreachable != (kind == Unreachable) {
			t.Errorf("kind %d: %+v", kind, got)
		}
	}
}

func TestAFlakyHostNeedsALongerRun(t *testing.T) {
	var d outage
	r, seq := rand.New(rand.NewPCG(1, 1)), uint64(1)
	for ; seq < 5000; seq++ {
		kind := Success
		if seq < 300 && seq%3 == 0 || seq >= 300 && r.IntN(3) == 0 {
			kind = Failed
		}
		if d.answer(start, kind, seq); d.Down {
			t.Fatalf("down by chance after %d", seq)
		}
	}
	for range 15 {
		d.answer(start, Failed, seq)
		seq++
	}
	if !d.Down {
		t.Error("not down after 15 in a row")
	}
}

func TestRetriesOfBrokenPagesAreNoOutageIfOthersWereServedSince(t *testing.T) {
	for first, want := range map[uint64]bool{1: false, 3: true} {
		var d outage
		d.answer(start, Success, 2)
		for seq := uint64(4); seq < 20; seq++ {
			d.observe(start, Outcome{Stamp: Stamp{seq: seq}, First: Stamp{seq: first}, Kind: Failed})
		}
		if d.Down != want {
			t.Errorf("first sent as number %d, with number 2 served: Down is %t", first, d.Down)
		}
	}
}

func TestProbesGoOneAtATimeAndEverMoreRarely(t *testing.T) {
	d, now := down(Unreachable), start
	var gaps []time.Duration
	for seq := uint64(7); seq < 14; seq++ {
		at := d.at(now).ProbeAt
		gaps, now = append(gaps, at-now), at+sec
		d.sent(Stamp{seq: seq, At: at})
		if o := d.at(now); !o.Probing || o.ProbeAt != at+time.Minute {
			t.Fatalf("with a probe under way: %+v", o)
		}
		d.answer(now, Busy, seq)
	}
	if want := []time.Duration{500 * ms, sec, 2 * sec, 4 * sec, 8 * sec, 10 * sec, 10 * sec}; !slices.Equal(gaps, want) {
		t.Errorf("the gaps are %v, want %v", gaps, want)
	}
	if o := d.at(now); o.Since != start || o.Unreachable || o.Probing {
		t.Errorf("once it answers 503: %+v", o)
	}
}

func TestAnOutageEndsWhenARequestSentSinceIsServedOrThrottled(t *testing.T) {
	for kind := Unknown; kind <= Broken; kind++ {
		d := new(outage)
		d.answer(start, Failed, 2, 3, 4, 5, 6, 7)
		if d.answer(start, kind, 1); !d.Down {
			t.Fatalf("kind %d: an answer from before the outage ended it", kind)
		}
		d.sent(Stamp{seq: 8, At: start})
		d.answer(start, kind, 8)
		if o := d.at(start); o.Down == (kind == Success || kind == Explained || kind == Throttled) || o.Probing {
			t.Errorf("kind %d: %+v", kind, o)
		}
	}
}

func TestAnOutageThatNobodyProbesIsForgotten(t *testing.T) {
	d := down(Unreachable)
	if soon, later := d.at(start+time.Minute), d.at(start+2*time.Minute); !soon.Down || later.Down {
		t.Errorf("Down is %t after a minute and %t after two", soon.Down, later.Down)
	}
}
