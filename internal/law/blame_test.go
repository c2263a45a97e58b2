package law

import (
	"math/rand/v2"
	"testing"
)

// servedUpTo returns a blame whose successes left evenly at each level from 1 to top.
func servedUpTo(top int) *blame {
	b := new(blame)
	for i := range 2 * history {
		b.succeeded(1 + i%top)
	}
	return b
}

func TestOneRefusalBlamesACapOnlyAtALevelThatFewSuccessesReached(t *testing.T) {
	b := servedUpTo(16) // one in 16 left at the top
	for _, c := range []struct {
		level       int
		probe, want bool
	}{{17, false, true}, {16, false, false}, {16, true, true}, {8, false, false}, {8, true, false}} {
		if got := b.concurrency(c.level, c.probe); got != c.want {
			t.Errorf("level %d, probe %t: blamed is %t", c.level, c.probe, got)
		}
	}
}

func TestRefusalsThatKeepToTheTopShowACap(t *testing.T) {
	b := servedUpTo(16)
	for range 5 {
		b.refused(16)
	}
	if !b.concurrency(16, false) || b.certain() {
		t.Errorf("after 5, blamed is %t and certain %t; want blame without certainty", b.concurrency(16, false), b.certain())
	}
	for range 20 {
		b.refused(16)
	}
	if !b.certain() {
		t.Error("not certain after 25")
	}
}

func TestRefusalsAtAnyLevelNeverMakeACapCertain(t *testing.T) {
	b, r := servedUpTo(16), rand.New(rand.NewPCG(1, 1))
	for i := range 2000 {
		if b.refused(1 + r.IntN(16)); b.certain() {
			t.Fatalf("certain after %d", i+1)
		}
	}
}

func TestACapSurvivesMiddlingRefusalsOnlyWhereSlotsAreMany(t *testing.T) {
	for _, c := range []struct {
		top, then int
		want      bool
	}{{32, 20, true}, {32, 9, false}, {6, 4, false}} {
		b := servedUpTo(c.top)
		for _, level := range []int{c.top, c.then} {
			for range 6 {
				b.refused(level)
			}
		}
		if got := b.concurrency(c.then, false); got != c.want {
			t.Errorf("refused at %d, then at %d: blamed is %t", c.top, c.then, got)
		}
	}
}

func TestSuccessesFromBeforeARateCutDoNotHideACap(t *testing.T) {
	b := servedUpTo(64)
	b.rateCut()
	for i := range 16 {
		b.succeeded(1 + i%8)
	}
	for range 5 {
		b.refused(9)
	}
	if !b.concurrency(9, false) {
		t.Error("the rate is still blamed")
	}
}
