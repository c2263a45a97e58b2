package stress_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
)

// The simulation reaches this case only rarely: a probe is due for one
// hold while another, which callers are sitting out, has only just begun.
func TestProbeKeepsToAnotherPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pausedUntil time.Time
		transport := newTransport(t, polite.Config{
			Pause: polite.Pause{Scope: polite.PauseAll},
			Retry: polite.Retry{Attempts: 1},
			Base: baseFunc(func(req *http.Request) *http.Response {
				if left := time.Until(pausedUntil); left > 0 {
					t.Errorf("%s left with %v of the pause to go", req.URL, left)
				}
				switch req.URL.Path {
				case "/hour":
					return reply(429, "Retry-After: 3600")
				case "/minute":
					pausedUntil = time.Now().Add(time.Minute)
					return reply(429, "Retry-After: 60")
				}
				return reply(200)
			}),
		})
		statusOf(transport, "http://a.test/hour")
		time.Sleep(10 * time.Minute)
		statusOf(transport, "http://b.test/minute")
		time.Sleep(time.Second)
		statusOf(transport, "http://a.test/probe")
		statusOf(transport, "http://b.test/after")
		if got := statusOf(transport, "http://a.test/probe"); got != 200 {
			t.Errorf("got status %d once the pause was over, want a probe to go", got)
		}
	})
}
