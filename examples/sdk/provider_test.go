package sdk

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/polite/polite"
)

func TestMain(m *testing.M) {
	// These two SDKs have no option to ignore the environment, where real keys may be.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OPENAI_") || strings.HasPrefix(name, "COLLY_") {
			os.Unsetenv(name)
		}
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))
	// The tests sleep through Retry-After, so the number of cores need not limit them.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	m.Run()
}

// counts holds a number of attempts for each job.
type counts map[string]int

const (
	job    = "job-0" // of a test that needs only one
	always = 1000
)

// jobName is how a provider tells jobs apart, in a URL or a body. A retry that
// has lost its body names no job, and so fails the test.
var jobName = regexp.MustCompile(`job-[a-z0-9]+`)

// A provider is a loopback server that refuses the first few attempts of some jobs.
// It goes by counts and not by the clock, so that a test can say exactly what it saw.
type provider struct {
	*httptest.Server

	mu   sync.Mutex
	seen counts
}

func newProvider(t *testing.T, refusals counts, refuse, serve http.HandlerFunc) *provider {
	p := &provider{seen: counts{}}
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		name := jobOf(req)
		p.mu.Lock()
		p.seen[name]++
		refused := p.seen[name] <= refusals[name]
		p.mu.Unlock()
		if refused {
			refuse(w, req)
		} else {
			serve(w, req)
		}
	}))
	t.Cleanup(p.Close)
	return p
}

func jobOf(req *http.Request) string { return jobName.FindString(req.URL.String() + " " + bodyOf(req)) }

// bodyOf returns req's body, and leaves it to be read again.
func bodyOf(req *http.Request) string {
	body, _ := io.ReadAll(req.Body) // one cut short names no job
	req.Body = io.NopCloser(bytes.NewReader(body))
	return string(body)
}

func (p *provider) expect(t *testing.T, want counts) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !maps.Equal(p.seen, want) {
		t.Errorf("the server saw attempts %v, want %v", p.seen, want)
	}
}

// respond returns a handler that answers with body, in which $job is the request's
// job, and with headers, which are names and values in turn.
func respond(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		name := jobOf(req)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, strings.ReplaceAll(body, "$job", name)) // the client would report it
	}
}

// Any API that goes by the standard alone.
var (
	plainThrottle = respond(429, "", "Retry-After", "1")
	plainAnswer   = respond(200, "$job", "Content-Type", "text/plain")
)

// Every SDK gets the same batch: eight jobs, of which two are throttled, for eleven attempts.
var (
	batchThrottles = counts{"job-2": 1, "job-5": 2}
	batchAttempts  = counts{"job-0": 1, "job-1": 1, "job-2": 2, "job-3": 1, "job-4": 1, "job-5": 3, "job-6": 1, "job-7": 1}
)

// runBatch starts all the jobs at once. Each must come back with its own name.
func runBatch(t *testing.T, call func(job string) (answer string, err error)) {
	t.Helper()
	var wg sync.WaitGroup
	for job := range batchAttempts {
		wg.Go(func() {
			if answer, err := call(job); err != nil || answer != job {
				t.Errorf("%s got %q, %v", job, answer, err)
			}
		})
	}
	wg.Wait()
}

// newTransport shortens the backoff, and leaves the number of attempts at its default of 4.
func newTransport(t *testing.T, c polite.Config) *polite.Transport {
	t.Helper()
	c.Retry.WaitMin, c.Retry.WaitMax = time.Millisecond, 10*time.Millisecond
	tr, err := polite.New(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if s := tr.Stats(); s.InFlight != 0 {
			t.Errorf("the SDK left %d slots in use", s.InFlight)
		}
		tr.CloseIdleConnections()
	})
	return tr
}

// unlearned is for counting the attempts of a job that is always refused, which
// a Transport that learns would space ever further apart.
func unlearned(c polite.Config) polite.Config {
	c.Adaptive.Off = true
	return c
}

// tooHeavy returns a context whose requests are refused by a Transport with one worker.
func tooHeavy(t *testing.T) context.Context { return polite.WithWeight(t.Context(), 2) }

// hourly is a quota so slow to refill that a test need not mind the clock.
func hourly(n int) polite.Rate { return polite.Rate{N: n, Per: time.Hour, Burst: n} }

// expectOverBudget checks that err is a refusal by the named budget.
func expectOverBudget(t *testing.T, err error, budget string) {
	t.Helper()
	e, ok := errors.AsType[*polite.Error](err)
	if !ok || !errors.Is(e, polite.ErrWaitTooLong) || !strings.Contains(e.Limit, fmt.Sprintf("%q", budget)) {
		t.Errorf("err = %v, want a refusal by the budget %q", err, budget)
	}
}

// A deadlineSpy is a Config.Key that notes whether the latest request had a deadline.
type deadlineSpy struct{ had bool }

func (s *deadlineSpy) key(req *http.Request) string {
	_, s.had = req.Context().Deadline()
	return ""
}
