package stress_test

import (
	"math/rand/v2"
	"time"
)

const ms = time.Millisecond

// dice are one goroutine's stream of a seed's random numbers.
type dice struct{ *rand.Rand }

func newDice(seed, stream uint64) dice { return dice{rand.New(rand.NewPCG(seed, stream))} }

// fork returns dice whose use does not move d's.
func (d dice) fork() dice { return newDice(d.Uint64(), d.Uint64()) }

func (d dice) chance(p float64) bool { return d.Float64() < p }

// span returns a time of up to most. The grain is coarse so that events often
// fall on one instant, which is where the races are.
func (d dice) span(most time.Duration) time.Duration {
	const grain = 10 * ms
	return grain * time.Duration(d.Int64N(int64(most/grain)+1))
}

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }
