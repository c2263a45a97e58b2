package peek_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/polite/polite/internal/peek"
)

const wait = time.Second

func TestAheadStopsAtTheLimitAndLosesNothing(t *testing.T) {
	const limit = 1500
	for name, wrap := range map[string]func(io.Reader) io.Reader{
		"whole reads":       func(r io.Reader) io.Reader { return r },
		"a byte at a time":  iotest.OneByteReader,
		"EOF with the data": iotest.DataErrReader,
	} {
		for _, size := range []int{0, 10, limit - 10, limit + 10, 4 * limit} {
			text := strings.Repeat("0123456789", size/10)
			b := peek.Ahead(io.NopCloser(wrap(strings.NewReader(text))), limit, time.Minute, nil)
			if got := string(b.Bytes()); got != text[:min(size, limit)] || b.Whole() != (size < limit) {
				t.Errorf("%s, %d bytes: read %d ahead, and Whole is %t", name, size, len(got), b.Whole())
			}
			if err := iotest.TestReader(b, []byte(text)); err != nil {
				t.Errorf("%s, %d bytes: %.200v", name, size, err)
			}
		}
	}
}

func TestAReadErrorComesAfterTheDataBeforeIt(t *testing.T) {
	// This reader fails only once, so the error must have been kept.
	b := peek.Ahead(io.NopCloser(iotest.TimeoutReader(strings.NewReader("start"))), 100, time.Minute, nil)
	if b.Whole() {
		t.Error("a broken body is Whole")
	}
	if got, err := io.ReadAll(b); string(got) != "start" || !errors.Is(err, iotest.ErrTimeout) {
		t.Errorf("read %q, %v", got, err)
	}
}

// drip returns a body that yields one byte of text after each gap.
func drip(text string, gap time.Duration) io.ReadCloser {
	r, w := io.Pipe()
	go func() {
		for i := range len(text) {
			time.Sleep(gap)
			_, _ = w.Write([]byte{text[i]})
		}
		_ = w.Close()
	}()
	return r
}

func TestASlowBodyIsGivenUpOnAndStillReadInFull(t *testing.T) {
	for name, c := range map[string]struct {
		doneAfter, took time.Duration
		ahead           string
	}{
		"the wait is for all reads together": {time.Hour, wait, "abc"},
		"done cuts it short":                 {wait / 2, wait / 2, "a"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				done, began := make(chan struct{}), time.Now()
				defer time.AfterFunc(c.doneAfter, func() { close(done) }).Stop()
				b := peek.Ahead(drip("abcdef", 300*time.Millisecond), 100, wait, done)
				if took := time.Since(began); took != c.took || string(b.Bytes()) != c.ahead || b.Whole() {
					t.Errorf("read %q in %v, want %q in %v; Whole is %t", b.Bytes(), took, c.ahead, c.took, b.Whole())
				}
				if got, err := io.ReadAll(b); string(got) != "abcdef" || err != nil {
					t.Errorf("read %q, %v", got, err)
				}
			})
		})
	}
}

func TestCloseEndsAReadThatIsStillUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		silent, _ := io.Pipe()
		b := peek.Ahead(silent, 100, wait, nil)
		if err := b.Close(); err != nil {
			t.Error(err)
		}
		if _, err := b.Read(make([]byte, 1)); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("Read after Close: %v", err)
		}
	})
}

func TestAReadThatNobodyCollectsLeavesNoGoroutine(t *testing.T) {
	// synctest fails the test if one is still blocked at the end.
	synctest.Test(t, func(t *testing.T) {
		silent, w := io.Pipe()
		_ = peek.Ahead(silent, 100, wait, nil).Close()
		if _, err := w.Write([]byte("late")); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("the body was left open: %v", err)
		}
	})
}
