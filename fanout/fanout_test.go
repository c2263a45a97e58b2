package fanout_test

import (
	"context"
	"errors"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite/fanout"
)

type result = fanout.Result[int, int]

// count yields 0 to n-1, and counts them in pulled.
func count(n int, pulled *atomic.Int64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range n {
			pulled.Add(1)
			if !yield(i) {
				return
			}
		}
	}
}

func upTo(n int) iter.Seq[int] { return count(n, new(atomic.Int64)) }

// nap returns its item after that many seconds.
func nap(ctx context.Context, seconds int) (int, error) {
	select {
	case <-time.After(time.Duration(seconds) * time.Second):
		return seconds, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func TestOrder(t *testing.T) {
	for ordered, want := range map[bool][]int{true: {0, 1, 2}, false: {1, 2, 0}} {
		synctest.Test(t, func(t *testing.T) {
			results := fanout.Map(t.Context(), slices.Values([]int{3, 1, 2}), fanout.Options{Ordered: ordered}, nap)
			for range 2 { // each range is a new run
				var got []int
				for r := range results {
					got = append(got, r.Index)
				}
				if !slices.Equal(got, want) {
					t.Errorf("Ordered %v: indexes %v, want %v", ordered, got, want)
				}
			}
		})
	}
}

func TestOptions(t *testing.T) {
	for _, tt := range []struct {
		o               fanout.Options
		workers, window int64
	}{
		{fanout.Options{}, 16, 64},
		{fanout.Options{Workers: -1, Window: -1}, 16, 64},
		{fanout.Options{Workers: 3}, 3, 12},
		{fanout.Options{Workers: 8, Window: 2}, 2, 2},
		{fanout.Options{Workers: 1, Window: math.MaxInt}, 1, 100},
		{fanout.Options{Workers: math.MaxInt}, 100, 100},
	} {
		synctest.Test(t, func(t *testing.T) {
			var pulled, started atomic.Int64
			gate := make(chan struct{})
			go func() {
				synctest.Wait()
				if got := started.Load(); got != tt.workers {
					t.Errorf("%+v: %d calls at once, want %d", tt.o, got, tt.workers)
				}
				close(gate)
			}()
			for range fanout.Map(t.Context(), count(100, &pulled), tt.o, func(context.Context, int) (int, error) {
				started.Add(1)
				<-gate
				return 0, nil
			}) {
				time.Sleep(time.Hour)
				break
			}
			if got := pulled.Load(); got != tt.window {
				t.Errorf("%+v: pulled %d ahead of a stalled loop, want %d", tt.o, got, tt.window)
			}
		})
	}
}

func TestWindowSlidesPastASlowItem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		in := append([]int{20}, slices.Repeat([]int{1}, 20)...)
		n := len(slices.Collect(fanout.Map(t.Context(), slices.Values(in), fanout.Options{Workers: 2, Window: 2}, nap)))
		if took := time.Since(start); n != 21 || took != 20*time.Second {
			t.Errorf("%d results in %v, want 21 in 20s", n, took)
		}
	})
}

func TestSlowestStagePacesTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pulled atomic.Int64
		o := fanout.Options{Workers: 2, Window: 3, Ordered: true}
		fast := fanout.Map(t.Context(), count(200, &pulled), o, func(_ context.Context, i int) (int, error) { return 2 * i, nil })
		seen := 0
		for r := range fanout.Map(t.Context(), fast, o, func(_ context.Context, r result) (int, error) {
			time.Sleep(time.Second)
			return r.Value + 1, r.Err
		}) {
			if ahead := int(pulled.Load()) - seen; ahead > 6 || r.Value != 2*seen+1 {
				t.Fatalf("result %d is %+v, with the source %d ahead", seen, r, ahead)
			}
			seen++
		}
		if seen != 200 {
			t.Errorf("%d results, want 200", seen)
		}
	})
}

// Whatever the options and whenever the cancel, the bounds hold, each item taken
// is yielded once with its own outcome, and a short run says so.
func TestEveryItemIsAccountedFor(t *testing.T) {
	const items = 40
	errOdd := errors.New("odd")
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			rnd := rand.New(rand.NewPCG(seed, 0))
			o := fanout.Options{Workers: 1 + rnd.IntN(6), Window: 1 + rnd.IntN(12), Ordered: rnd.IntN(2) == 0}
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(rnd.IntN(60))*time.Second)
			defer cancel()
			naps := rnd.Perm(items)
			var pulled, running atomic.Int64
			seen, marked := map[int]bool{}, false
			for r := range fanout.Map(ctx, count(items, &pulled), o, func(ctx context.Context, i int) (int, error) {
				defer running.Add(-1)
				if n := running.Add(1); n > int64(o.Workers) {
					t.Errorf("seed %d: %d calls at once with %+v", seed, n, o)
				}
				if _, err := nap(ctx, naps[i]%4); err != nil || i%2 == 0 {
					return -i, err
				}
				return -i, errOdd
			}) {
				late := errors.Is(r.Err, context.DeadlineExceeded)
				switch {
				case marked:
					t.Fatalf("seed %d: %+v follows the last result", seed, r)
				case r.Index == -1 && late:
					marked = true
					continue
				case seen[r.Index], r.In != r.Index, o.Ordered && r.Index != len(seen),
					!late && (r.Value != -r.In || errors.Is(r.Err, errOdd) != (r.In%2 == 1)):
					t.Fatalf("seed %d: result %d is %+v", seed, len(seen), r)
				case int(pulled.Load())-len(seen) > o.Window:
					t.Fatalf("seed %d: pulled %d, yielded %d, with %+v", seed, pulled.Load(), len(seen), o)
				}
				seen[r.Index] = true
			}
			if len(seen) != int(pulled.Load()) || len(seen) < items && !marked {
				t.Errorf("seed %d: pulled %d, yielded %d, marked %v", seed, pulled.Load(), len(seen), marked)
			}
		})
	}
}
