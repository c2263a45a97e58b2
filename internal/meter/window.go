package meter

import "time"

// grains is how finely a window divides its span. It bounds the memory used, and
// costs at most one part in as many of the rate.
const grains = 1024

// A window remembers what was spent in the last span. A bucket alone would let a
// full burst and a span's earnings fall into one span.
type window struct {
	entries []entry // oldest first
	total   int
}

// An entry is what was spent from first to last. All of it counts as spent at last.
type entry struct {
	first, last time.Duration
	n           int
}

func (w *window) add(now, span time.Duration, n int) {
	w.total += n
	if i := len(w.entries) - 1; i >= 0 && now-w.entries[i].first <= span/grains {
		w.entries[i].last = now
		w.entries[i].n += n
		return
	}
	w.entries = append(w.entries, entry{now, now, n})
}

// remove takes back up to n of what was spent at paid.
func (w *window) remove(paid time.Duration, n int) {
	for i := len(w.entries) - 1; i >= 0 && w.entries[i].last >= paid; i-- {
		if e := &w.entries[i]; e.first <= paid {
			n = min(n, e.n)
			e.n -= n
			w.total -= n
			return
		}
	}
}

// fallsTo returns when the total will be no more than most, or 0 if it is already.
func (w *window) fallsTo(now, span time.Duration, most int) (at time.Duration) {
	for len(w.entries) > 0 && w.entries[0].last+span <= now {
		w.total -= w.entries[0].n
		w.entries = w.entries[1:]
	}
	total := w.total
	for _, e := range w.entries {
		if total <= most {
			break
		}
		total, at = total-e.n, e.last+span
	}
	return at
}
