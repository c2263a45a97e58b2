package stress_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/llm"
)

// The bounds on an error's body that docs/bounds.md states.
const (
	judgeBytes, judgeTime = 4 * kib, 500 * ms
	keepBytes, keepTime   = 64 * kib, time.Second
)

func noBackoff(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 0 }

func TestErrorBodiesCostBoundedBytesAndTime(t *testing.T) {
	for name, open := range map[string]func() *flood{
		"big":       func() *flood { return &flood{pattern: "error ", size: 1 << 30} },
		"endless":   func() *flood { return &flood{pattern: `{"a":[`} },
		"trickling": func() *flood { return &flood{pattern: " ", piece: 1, gap: 30 * ms} },
		"stalled":   func() *flood { return &flood{pattern: " ", gap: time.Hour} },
	} {
		for _, status := range []int{429, 500, 503} {
			t.Run(fmt.Sprint(name, " ", status), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { testErrorBody(t, status, open) })
			})
		}
	}
}

func testErrorBody(t *testing.T, status int, open func() *flood) {
	defer time.Sleep(time.Hour) // for a stalled Read to return
	var bodies []*flood
	transport := newTransport(t, polite.Config{
		Retry:    polite.Retry{Attempts: 3, Backoff: noBackoff},
		Adaptive: polite.Adaptive{Off: true},
		Classify: func(_ *http.Response, body []byte, v polite.Verdict) polite.Verdict {
			if len(body) > judgeBytes {
				t.Errorf("Classify was given %d bytes", len(body))
			}
			return v
		},
		Base: baseFunc(func(*http.Request) *http.Response {
			resp, body := reply(status), open()
			resp.Body, bodies = body, append(bodies, body)
			return resp
		}),
	})
	began := time.Now()
	if got := statusOf(transport, "http://a.test/"); got != status || len(bodies) != 3 {
		t.Fatalf("got status %d after %d attempts", got, len(bodies))
	}
	if took, most := time.Since(began), 3*judgeTime+2*keepTime; took > most {
		t.Errorf("took %v, want at most %v", took, most)
	}
	for i, most := range []int64{keepBytes, keepBytes, judgeBytes} {
		if b := bodies[i]; b.read.Load() > most || !b.closed.Load() {
			t.Errorf("attempt %d: read %d bytes, want at most %d; closed: %v", i+1, b.read.Load(), most, b.closed.Load())
		}
	}
}

// A server chooses how its bytes are cut up, and that must not multiply their cost.
func TestBodyInTinyPiecesAllocatesLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		body := &flood{pattern: "x", piece: 1}
		transport := newTransport(t, polite.Config{Base: baseFunc(func(*http.Request) *http.Response {
			if body.closed.Load() {
				return reply(200)
			}
			resp := reply(500)
			resp.Body = body
			return resp
		})})
		spent := allocatedBy(func() { statusOf(transport, "http://a.test/") })
		// That leaves room for a goroutine and a channel for each Read, but not for a buffer.
		if read := body.read.Load(); read == 0 || spent > 512*keepBytes {
			t.Errorf("allocated %d MiB to read %d bytes", spent/mib, read)
		}
	})
}

func TestEndlessErrorIsCutWhenItsRetryIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := newTransport(t, polite.Config{
			Rate: polite.PerHour(1), MaxWait: time.Second,
			Base: baseFunc(func(*http.Request) *http.Response {
				resp := reply(503)
				resp.Body = &flood{pattern: "busy"}
				return resp
			}),
		})
		resp, err := get(transport, "http://a.test/")
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		if got, err := io.ReadAll(io.LimitReader(resp.Body, mib)); string(got) != strings.Repeat("busy", keepBytes/4) || err != nil {
			t.Errorf("read %d bytes and error %v, want the first %d", len(got), err, keepBytes)
		}
	})
}

// streamThroughTokens makes a call under a token budget, and returns the Transport and the body.
func streamThroughTokens(t *testing.T, stream io.Reader) (*polite.Transport, io.ReadCloser) {
	transport := newTransport(t, polite.Config{
		Budgets: []polite.Budget{llm.Tokens(polite.PerMinute(6000))},
		Base: baseFunc(func(req *http.Request) *http.Response {
			resp := reply(200, "Content-Type: text/event-stream")
			resp.Body = io.NopCloser(stream)
			return resp
		}),
	})
	return transport, chat(t, transport).Body
}

func chat(t *testing.T, transport *polite.Transport) *http.Response {
	const prompt = `{"model":"m","max_tokens":10,"messages":[{"role":"user","content":"hello"}]}`
	resp, err := transport.Client().Post("http://a.test/v1/chat/completions", "application/json", strings.NewReader(prompt))
	if err != nil {
		t.Fatal(err)
	}
	return resp
}

func usageEvent(tokens string) io.Reader {
	return strings.NewReader("\n\n" + `data: {"choices":[],"usage":{"prompt_tokens":` + tokens + "}}\n\ndata: [DONE]\n\n")
}

// Each stream ends with a usage of a minute's tokens, to show that all of it was scanned.
func TestHugeEventsAreNotKept(t *testing.T) {
	const size = 512 * kib
	for name, s := range map[string]struct{ start, pattern string }{
		"string":            {`data: {"content":"`, "words "},
		"escapes":           {`data: {"content":"`, `\ud83d\ude00`},
		"key":               {`data: {"`, "k"},
		"number":            {`data: {"n":`, "9"},
		"nesting":           {`data: `, `{"key":[`},
		"keys":              {`data: {`, `"key":1,`},
		"comment":           {`: `, "ping "},
		"field name":        {``, "d"},
		"event with no end": {`data: {"a":[`, "\ndata: 1,"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				line := &flood{pattern: s.pattern, size: size}
				transport, body := streamThroughTokens(t, io.MultiReader(strings.NewReader(s.start), line, usageEvent("6000")))
				defer body.Close()
				if n := line.read.Load(); n != 0 {
					t.Errorf("%d bytes were read ahead of the caller", n)
				}
				if spent := allocatedBy(func() { _, _ = io.Copy(io.Discard, body) }); spent > size/8 {
					t.Errorf("allocated %d KiB for a line of %d", spent/kib, size/kib)
				}
				began := time.Now()
				_ = chat(t, transport).Body.Close()
				if waited := time.Since(began); waited < 50*time.Second {
					t.Errorf("the next call waited %v, so the usage was missed", waited)
				}
			})
		})
	}
}

func TestAbsurdUsageCostsTenSpans(t *testing.T) {
	for _, tokens := range []string{"1000000", "9223372036854775807", "1e300"} {
		synctest.Test(t, func(t *testing.T) {
			transport, body := streamThroughTokens(t, usageEvent(tokens))
			_, _ = io.Copy(io.Discard, body)
			_ = body.Close()
			began := time.Now()
			_ = chat(t, transport).Body.Close()
			if waited := time.Since(began); (waited - 10*time.Minute).Abs() > 10*time.Second {
				t.Errorf("a usage of %s made the next call wait %v, want ten minutes", tokens, waited)
			}
		})
	}
}
