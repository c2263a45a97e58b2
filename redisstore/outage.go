package redisstore

import (
	"context"
	"fmt"
	"time"
)

const (
	// probeGap separates probes that fail at once.
	probeGap = 50 * time.Millisecond
	// probePatience outlasts the client's own run of dials, and gives a new
	// connection time for a handshake that Options.Timeout would cut short.
	probePatience = 500 * time.Millisecond
	// staleAfter is when a failure has become too old to answer a request by.
	staleAfter = time.Second
	// rejoinSpread is how much later than us a peer may find Redis back: after
	// many failures the client dials only once a second. That peer is still using
	// its share, so for this long we keep to ours.
	rejoinSpread = time.Second
)

// A link is what a Store knows of its way to Redis.
type link struct {
	down      bool
	cause     error         // of the last failure
	failed    time.Time     // when that was
	probe     chan struct{} // closed when the probe under way ends; nil if there is none
	sharedAll time.Time     // when every peer can be taken to have rejoined
}

func (l *link) rejoining(now time.Time) bool { return now.Before(l.sharedAll) }

// Err reports why the Store is cut off from Redis, as an error that wraps
// [ErrUnavailable]. It is nil if the last contact succeeded, or none was tried.
func (s *Store) Err() error {
	s.mu.Lock()
	down := s.link.down
	s.mu.Unlock()
	if !down {
		return nil
	}
	return s.unavailable()
}

func (s *Store) unavailable() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The cause is not wrapped: a deadline of ours must not pass for the caller's.
	return fmt.Errorf("%w: %s", ErrUnavailable, s.link.cause.Error())
}

func (s *Store) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if !s.link.down && !s.link.rejoining(now) {
		s.share.since = now
	}
	s.link.down, s.link.cause, s.link.failed = true, err, now
}

// reachable reports whether Redis is worth calling. During an outage it starts
// the probes, so an idle process sends none, and does not wait for them unless
// it has been idle.
func (s *Store) reachable() bool {
	s.mu.Lock()
	if !s.link.down {
		s.mu.Unlock()
		return true
	}
	age := time.Since(s.link.failed)
	if s.link.probe == nil && age >= probeGap {
		s.link.probe = make(chan struct{})
		go s.probe()
	}
	probe := s.link.probe
	s.mu.Unlock()
	if age < staleAfter+s.opts.Timeout {
		return false
	}

	select {
	case <-probe:
		return s.Err() == nil
	case <-time.After(s.opts.Timeout):
		s.mu.Lock()
		defer s.mu.Unlock()
		s.link.failed = time.Now()
		return false
	}
}

func (s *Store) probe() {
	err := s.rejoin()

	s.mu.Lock()
	now := time.Now()
	close(s.link.probe)
	s.link.probe = nil
	if err != nil {
		s.link.cause, s.link.failed = err, now
	} else {
		s.link.down = false
		if s.opts.Peers > 1 && !s.opts.Refuse {
			s.link.sharedAll = now.Add(rejoinSpread)
		}
	}
	s.mu.Unlock()

	if err == nil {
		_ = s.renew() // for leases that began or ended during the probe; a failure is a new outage
	}
}

// rejoin checks that Redis is fit for use, and tells it of the slots that we hold.
func (s *Store) rejoin() error {
	// This writes, since a replica or a full server answers PING all the same.
	touch := func(ctx context.Context) (string, error) {
		return s.client.Set(ctx, s.prefix+"probe", "", time.Second).Result()
	}
	if _, err := within(context.Background(), max(probePatience, s.opts.Timeout), touch); err != nil {
		return err
	}
	// A script must run in the usual time too, or a slow server would be left and
	// rejoined for ever. This one frees no leases.
	nothing := call{keys: []string{s.prefix + "probe"}, args: []any{false, 0, 0}}
	if _, err := s.run(context.Background(), renewScript, nothing); err != nil {
		return err
	}
	return s.renew()
}
