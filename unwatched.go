package polite

import (
	"slices"
	"time"
)

// maxUnwatched is as many bodies as every request can afford to look at.
const maxUnwatched = 8

// An unwatched is an open body whose context nobody is watching. Watching costs half
// as much as all the rest of an attempt, and most bodies are gone in microseconds.
// So while nobody waits for their slots, it is enough to look before those are counted.
type unwatched struct {
	*body
	done <-chan struct{}
}

// postpone reports whether b can go unwatched for now.
func (s *state) postpone(b *body, done <-chan struct{}) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.scheduler.Shared.Queued > 0 || len(s.unwatched) == maxUnwatched {
		return false
	}
	s.unwatched = append(s.unwatched, unwatched{b, done})
	return true
}

func (s *state) forgetBodyLocked(b *body) {
	s.unwatched = slices.DeleteFunc(s.unwatched, func(u unwatched) bool { return u.body == b })
}

// reapLocked releases the unwatched bodies whose contexts have ended.
func (s *state) reapLocked(now time.Duration) {
	for _, u := range slices.Backward(s.unwatched) {
		select {
		case <-u.done:
			if !u.released.Swap(true) {
				u.a.timeouts.stop()
				u.a.vacateLocked(now)
			}
		default:
		}
	}
}

// watchBodiesLocked has them all watched, since somebody is about to wait. It lets
// go of the lock meanwhile, and returns the time at which it has it back.
func (s *state) watchBodiesLocked(now time.Duration) time.Duration {
	bodies := s.unwatched
	if len(bodies) == 0 {
		return now
	}
	s.unwatched = nil
	s.unlock(now)
	for _, b := range bodies {
		b.watch()
	}
	return s.lock()
}
