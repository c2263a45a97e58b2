package dialect

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// A headerCase is an entry of testdata/header-cases.json. Its values are
// invented and model-labelled; its source says where the format comes from.
type headerCase struct {
	Name    string
	Now     time.Time
	Status  int
	Headers http.Header
	Want    struct {
		Throttled bool
		Wait      *int64 `json:"wait_ms"`
		Quotas    []struct {
			Unit      string
			Limit     *int64
			Remaining int64
			Reset     *int64 `json:"reset_ms"`
		}
	}
}

func loadCases(t testing.TB) []headerCase {
	t.Helper()
	data, err := os.ReadFile("testdata/header-cases.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []headerCase
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
		t.Fatalf("%d cases, error %v", len(cases), err)
	}
	return cases
}

func scaled(n *int64, unit time.Duration) int64 {
	if n == nil {
		return Unknown
	}
	return *n * int64(unit)
}

func TestHeaderCases(t *testing.T) {
	units := map[Unit]string{Requests: "requests", Tokens: "tokens", InputTokens: "input-tokens", OutputTokens: "output-tokens"}
	const format = "%s: %d of %d, reset %v"
	for _, c := range loadCases(t) {
		t.Run(c.Name, func(t *testing.T) {
			wantWait := time.Duration(scaled(c.Want.Wait, time.Millisecond))
			var want []string
			for _, q := range c.Want.Quotas {
				want = append(want, fmt.Sprintf(format, q.Unit, q.Remaining, scaled(q.Limit, 1), time.Duration(scaled(q.Reset, time.Millisecond))))
			}
			slices.Sort(want)

			for _, spell := range []func(string) string{http.CanonicalHeaderKey, strings.ToLower, strings.ToUpper} {
				h := http.Header{}
				for name, lines := range c.Headers {
					h[spell(name)] = lines
				}
				r := Read(c.Status, h, func() time.Time { return c.Now })
				var got []string
				for _, q := range r.Quotas {
					got = append(got, fmt.Sprintf(format, units[q.Unit], q.Remaining, q.Limit, q.Reset))
				}
				slices.Sort(got)
				if r.Throttled != c.Want.Throttled || r.Wait != wantWait || !slices.Equal(got, want) {
					t.Errorf("%v\n got %v, %v, %q\nwant %v, %v, %q", h, r.Throttled, r.Wait, got, c.Want.Throttled, wantWait, want)
				}
			}
		})
	}
}
