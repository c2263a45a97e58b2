package law

import (
	"math/rand/v2"
	"testing"
	"time"
)

// answer gives n so many answers, with the share refused at random, and counts the alarms.
func answer(n *noise, now time.Duration, answers int, share float64, doubtful bool) (alarms int) {
	r := rand.New(rand.NewPCG(1, uint64(answers)))
	for range answers {
		if r.Float64() >= share {
			n.succeeded(now)
		} else if n.refused(doubtful) {
			alarms++
		}
	}
	return alarms
}

func knownNoise(share float64) *noise {
	n := new(noise)
	n.learn(start, count{refused: 400 * share, answers: 400})
	return n
}

func TestRefusalsConvinceOnlyWhenCloseTogether(t *testing.T) {
	for name, c := range map[string]struct {
		between  int // successes
		doubtful bool
		want     int // refusals; 0: never
	}{
		"throttles in a row":     {0, false, 3},
		"one throttle in 10":     {9, false, 5},
		"one throttle in 25":     {24, false, 0},
		"bare 503s in a row":     {0, true, 8},
		"one bare 503 in twenty": {19, true, 0},
	} {
		var n noise
		got := 0
		for i := 1; i <= 50 && got == 0; i++ {
			if n.refused(c.doubtful) {
				got = i
			}
			answer(&n, start, c.between, 0, false)
		}
		if got != c.want {
			t.Errorf("%s: convinced by %d, want %d", name, got, c.want)
		}
	}
}

func TestKnownNoiseRaisesNoAlarmButALimitAboveItDoes(t *testing.T) {
	for _, share := range []float64{0.05, 0.2, 0.5} {
		n := knownNoise(share)
		if alarms := answer(n, start, 5000, share, false); alarms > 0 || !near(n.share(), share, 0.3) {
			t.Errorf("noise of %v: %d alarms, and the share is now %.2f", share, alarms, n.share())
		}
		if answer(n, start, 100, 0.9, false) == 0 {
			t.Errorf("noise of %v hides a limit that refuses 90%%", share)
		}
	}
}

func TestAnOverloadIsNotTakenIntoTheKnownShare(t *testing.T) {
	n := knownNoise(0.1)
	was := n.share()
	answer(n, start, 2000, 0.7, false)
	if n.share() == 0 || n.share() > 1.1*was {
		t.Errorf("the share went from %.2f to %.2f", was, n.share())
	}
}

func TestAShortTrialOverratesNoiseButLeavesRoomForALimit(t *testing.T) {
	var short, total noise
	short.learn(start, count{refused: 4, answers: 40})
	total.learn(start, count{refused: 40, answers: 40})
	if short.share() <= 0.1 || total.share() >= 1 || answer(&total, start, 200, 1, false) == 0 {
		t.Errorf("4 in 40 is a share of %v, and 40 in 40 one of %v", short.share(), total.share())
	}
}

func TestNoiseIsForgottenOnceItStops(t *testing.T) {
	n := knownNoise(0.2)
	answer(n, start, 20, 0, false)
	early := n.share()
	if answer(n, start, 60, 0, false); early == 0 || n.share() != 0 {
		t.Errorf("the share is %.2f after 20 successes and %.2f after 80", early, n.share())
	}
}

func TestLastingNoiseIsTriedAgainAfterBothManyAnswersAndSomeMinutes(t *testing.T) {
	for _, c := range []struct {
		answers int
		after   time.Duration
		known   bool
	}{{15_000, time.Minute, true}, {2000, time.Hour, true}, {15_000, time.Hour, false}} {
		n := knownNoise(0.1)
		if answer(n, start+c.after, c.answers, 0.1, false); n.share() > 0 != c.known {
			t.Errorf("after %d answers and %v the share is %.2f", c.answers, c.after, n.share())
		}
	}
}
