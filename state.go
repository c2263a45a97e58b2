package polite

import (
	"sync"
	"time"

	"github.com/polite/polite/internal/gate"
)

// timerSlack is how far rates may run ahead once a timer has been seen to fire late.
// A short sleep takes about a millisecond, which would otherwise cap them near 1,000 a second.
const timerSlack = 2 * time.Millisecond

// state is what all of a Transport's requests share. One lock guards it, which is
// what lets a request pay every limit at one instant. Nothing waits, and none
// of the user's code runs, while it is held.
type state struct {
	epoch time.Time // times inside are durations since this

	mu          sync.Mutex
	scheduler   *gate.Scheduler
	shared      *Limits // never changed in place
	hosts       hostTable
	unwatched   []unwatched
	latest      time.Duration // the last reading of the clock
	timer       *time.Timer
	timerAt     time.Duration
	warnedUntil time.Duration // the end of the last shared pause to be logged
	storeDown   bool
}

func (s *state) start() {
	s.epoch = time.Now().Add(-time.Nanosecond) // so that 0 is always in the past
	s.latest, s.timerAt = time.Nanosecond, gate.Never
}

func (s *state) now() time.Duration { return time.Since(s.epoch) }

// lock takes the lock and then reads the clock, so times never go backwards.
func (s *state) lock() (now time.Duration) {
	s.mu.Lock()
	s.latest = max(s.latest, s.now())
	return s.latest
}

// lockLazily is lock for work that needs the exact time only if somebody is waiting.
// Otherwise it makes do with the latest that is known, which is no earlier than since.
func (s *state) lockLazily(since time.Duration) (now time.Duration) {
	s.mu.Lock()
	if s.scheduler.Shared.Queued > 0 {
		since = s.now()
	}
	s.latest = max(s.latest, since)
	return s.latest
}

// unlock lets go whoever can now go, sets the timer for the next, and unlocks.
func (s *state) unlock(now time.Duration) {
	if at := s.scheduler.Dispatch(now); at != s.timerAt {
		switch s.timerAt = at; {
		case at == gate.Never:
			s.timer.Stop()
		case s.timer == nil:
			s.timer = time.AfterFunc(at-now, s.tick)
		default:
			s.timer.Reset(at - now)
		}
	}
	s.mu.Unlock()
}

func (s *state) tick() {
	now := s.lock()
	if now > s.timerAt {
		s.scheduler.Slack = timerSlack
	}
	s.timerAt = gate.Never
	s.unlock(now)
}
