package llm

import (
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// A loop reads as its text, over and over.
type loop struct {
	text string
	at   int
}

func (l *loop) Read(p []byte) (int, error) {
	n := copy(p, l.text[l.at:])
	l.at = (l.at + n) % len(l.text)
	return n, nil
}

// BenchmarkGiBStream reports the most that the live heap grows as 1 GiB passes.
func BenchmarkGiBStream(b *testing.B) {
	const size = 1 << 30
	for _, tt := range []struct{ name, head, unit, tail string }{
		{"events", "", sse(chatDelta), "\n\n"},
		{"one-line", `data: {"text":"`, "word ", "\"}\n\n"},
	} {
		b.Run(tt.name, func(b *testing.B) {
			b.SetBytes(size)
			b.ReportAllocs()
			middle := strings.Repeat(tt.unit, 1000)
			var kept int64
			for b.Loop() {
				before := liveHeap()
				resp, got := settle(io.MultiReader(
					strings.NewReader(tt.head),
					io.LimitReader(&loop{text: middle}, size),
					strings.NewReader(tt.tail+sse(`{"choices":[],`+chatUsage+`}`))))
				for err := error(nil); err == nil; {
					_, err = io.CopyN(io.Discard, resp.Body, size/8)
					kept = max(kept, liveHeap()-before)
				}
				if !slices.Equal(*got, tenAndFive) || kept >= 1<<20 {
					b.Fatalf("reported %v and kept %d bytes", *got, kept)
				}
			}
			b.ReportMetric(float64(kept), "kept-B")
		})
	}
}

func BenchmarkEstimate(b *testing.B) {
	req := post(b, "/v1/chat/completions", `{"model":"m","messages":[{"role":"user","content":"`+strings.Repeat("word ", 800)+`"}]}`)
	cost := Tokens(anyRate).Cost
	b.ReportAllocs()
	for b.Loop() {
		cost(req)
	}
}
