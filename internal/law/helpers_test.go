package law

import (
	"math"
	"time"
)

const (
	ms    = time.Millisecond
	sec   = time.Second
	start = time.Hour
)

// near reports whether got is within the given share of want.
func near(got, want, share float64) bool { return math.Abs(got-want) <= share*want }

// ran returns a run at an even pace that ended in one refusal.
func ran(accepted float64, length, wait time.Duration) sample {
	pace := (accepted + 1) / length.Seconds()
	return sample{sent: accepted + 1, accepted: accepted, length: length, wait: wait, began: pace, offered: pace}
}
