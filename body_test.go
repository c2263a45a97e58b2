package polite_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
)

// Contexts are watched lazily, so each way of needing the slots must catch up,
// whether the context ends before that or after, and however many bodies are open.
func TestDroppedBodiesFreeTheirSlotsWhenTheirContextsEnd(t *testing.T) {
	for _, n := range []int{1, 8, 9, 30} {
		drop := func(t *testing.T) (*polite.Transport, context.CancelFunc) {
			tr := newTransport(t, polite.Config{Base: reply{body: "unread"}, Workers: n})
			ctx, cancel := context.WithCancel(t.Context())
			for range n {
				req, _ := http.NewRequestWithContext(ctx, http.MethodGet, hostA, nil)
				if _, err := tr.RoundTrip(req); err != nil {
					t.Fatal(err)
				}
			}
			return tr, cancel
		}
		all := func(t *testing.T) context.Context { return polite.WithWeight(within(t, time.Minute), n) }

		bubble(t, fmt.Sprint(n, " before a caller waits"), func(t *testing.T) {
			tr, cancel := drop(t)
			cancel()
			wantStatus(t, 200, get(all(t), tr, hostA))
		})
		bubble(t, fmt.Sprint(n, " while a caller waits"), func(t *testing.T) {
			tr, cancel := drop(t)
			time.AfterFunc(sec, cancel)
			start := time.Now()
			wantStatus(t, 200, get(all(t), tr, hostA))
			wantInRange(t, "the wait", time.Since(start), sec, sec)
		})
		bubble(t, fmt.Sprint(n, " before Stats is read"), func(t *testing.T) {
			tr, cancel := drop(t)
			cancel()
			synctest.Wait()
			wantInRange(t, "slots in use", tr.Stats().InFlight, 0, 0)
		})
	}
}

func TestBodyThatArrivesWhileACallerWaitsIsWatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTransport(t, polite.Config{Base: reply{body: "unread", delay: sec}, Workers: 1})
		req, _ := http.NewRequestWithContext(within(t, 2*sec), http.MethodGet, hostA, nil)
		go func() { _, _ = tr.RoundTrip(req) }()
		synctest.Wait()
		wantStatus(t, 200, get(within(t, time.Minute), tr, hostA))
	})
}

func TestDroppedBodiesDoNotFillTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTransport(t, polite.Config{Base: reply{body: "unread", delay: ms}, Workers: 8, MaxQueue: 1})
		for range 200 {
			ctx, cancel := context.WithCancel(t.Context())
			for range 8 {
				open(t, tr, newRequest(ctx, http.MethodGet, hostA, nil))
			}
			cancel()
			synctest.Wait()
			wantStatus(t, 200, gets(t.Context(), 8, tr, hostA)()...)
		}
	})
}

func TestDroppedBodyDoesNotKeepAProbeFromGoing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wrong := throttle("86400")
		wrong.body = "unread"
		tr := newTransport(t, polite.Config{Base: script(wrong, reply{}), Workers: 1})
		open(t, tr, newRequest(within(t, sec), http.MethodGet, hostA, nil))
		time.Sleep(4 * time.Minute)
		wantStatus(t, 200, get(t.Context(), tr, hostA))
	})
}

// closeFails is a body that counts its closings, and is unreadable after one.
type closeFails struct {
	io.Reader
	closes int
}

func (b *closeFails) Close() error {
	b.Reader = iotest.ErrReader(http.ErrBodyReadAfterClose)
	b.closes++
	return errReset
}

func TestBaseHasItsBodyBackBeforeTheSlotIsFree(t *testing.T) {
	inner := &closeFails{Reader: strings.NewReader("all")}
	tr := newTransport(t, polite.Config{Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: inner}, nil
	})})
	resp := open(t, tr, newRequest(t.Context(), http.MethodGet, hostA, nil))
	for _, want := range []string{"all", ""} {
		if got, err := io.ReadAll(resp.Body); string(got) != want || err != nil || inner.closes != 1 {
			t.Errorf("read %q and %v after %d closings, want %q after 1", got, err, inner.closes, want)
		}
	}
	if err := resp.Body.Close(); !errors.Is(err, errReset) || inner.closes != 1 {
		t.Errorf("Close gave %v after %d closings, want the base's error after 1", err, inner.closes)
	}
	wantIdle(t, tr)
}
