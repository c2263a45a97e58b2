package stress_test

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/polite/polite"
)

type panickingBody struct{ io.Closer }

func (panickingBody) Read([]byte) (int, error) { panic(sprung{"Read"}) }

// The Transport reads an error's body ahead, through whatever the base or a Settle has
// wrapped it in. A panic there must reach the caller, who may recover, as an http.Server
// does. On any other goroutine it ends the process, so the test runs in one of its own.
func TestPanicInABodyReachesTheCaller(t *testing.T) {
	const child = "POLITE_STRESS_CHILD"
	if os.Getenv(child) == "" {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), child+"=1", "GORACE=atexit_sleep_ms=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, out)
		}
		return
	}
	for _, status := range []int{429, 500} { // read for a verdict, and kept for a retry
		body := &flood{}
		transport := newTransport(t, polite.Config{Base: baseFunc(func(*http.Request) *http.Response {
			resp := reply(status)
			resp.Body = panickingBody{body}
			return resp
		})})
		func() {
			defer func() {
				if got := recover(); got != (sprung{"Read"}) {
					t.Errorf("status %d: recovered %v", status, got)
				}
			}()
			statusOf(transport, "http://a.test/")
		}()
		if s := transport.Stats(); s.InFlight != 0 || !body.closed.Load() {
			t.Errorf("status %d: %d slots are left; the body is closed: %v", status, s.InFlight, body.closed.Load())
		}
	}
}
