package llm

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func FuzzRequest(f *testing.F) {
	for _, tt := range requests {
		f.Add(tt.body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		req := post(t, "/", body)
		whole := Estimator{}.estimate(req)
		if min(whole.Input, whole.Output) < 0 || max(whole.Input, whole.Output) > maxCount {
			t.Errorf("estimate out of range: %+v", whole)
		}
		req.GetBody = func() (io.ReadCloser, error) {
			return io.NopCloser(iotest.OneByteReader(strings.NewReader(body))), nil
		}
		if split := (Estimator{}).estimate(req); split != whole {
			t.Errorf("%+v by the byte, but %+v at once", split, whole)
		}

		// As a string in a request, the same bytes must decode as encoding/json has them.
		quoted, _ := json.Marshal("x" + body)
		var want, got string
		if err := json.Unmarshal(quoted, &want); err != nil {
			t.Fatal(err)
		}
		e := Estimator{Count: func(_, text string) int { got = text; return 0 }}
		e.estimate(post(t, "/", `{"prompt":`+string(quoted)+`}`))
		if got != want {
			t.Errorf("the tokenizer got %q, want %q", got, want)
		}
	})
}

func FuzzResponse(f *testing.F) {
	for _, tt := range responses {
		f.Add(tt.body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		whole := reports(t, body, strings.NewReader(body))
		if whole != nil && (len(whole) != 3 || slices.Min(whole) < 0) {
			t.Errorf("reported %v", whole)
		}
		if split := reports(t, body, iotest.OneByteReader(strings.NewReader(body))); !slices.Equal(split, whole) {
			t.Errorf("%v by the byte, but %v at once", split, whole)
		}

		// As a tool's input, the same bytes must not change the usage.
		input := []byte(body)
		if !json.Valid(input) {
			input, _ = json.Marshal(body)
		}
		outer := `{"content":[{"input":` + string(input) + `}],` + chatUsage + `}`
		if got := reports(t, outer, strings.NewReader(outer)); !slices.Equal(got, tenAndFive) {
			t.Errorf("reported %v from %s", got, outer)
		}
	})
}
