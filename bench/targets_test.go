package arena

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

// TestTargets holds polite to targets.json: efficiency at least, every other figure
// at most. A row is named for its scenario, and then for any variant of polite.
func TestTargets(t *testing.T) {
	collectRarely(t)
	data, err := os.ReadFile("targets.json")
	if err != nil {
		t.Fatal(err)
	}
	var targets map[string]map[string]float64
	if err := json.Unmarshal(data, &targets); err != nil {
		t.Fatal(err)
	}
	for _, s := range scenarios() {
		if len(targets[s.name]) == 0 {
			t.Errorf("scenario %s has no target", s.name)
		}
	}
	for _, row := range slices.Sorted(maps.Keys(targets)) {
		t.Run(row, func(t *testing.T) {
			t.Parallel()
			name, _, _ := strings.Cut(row, "+")
			entrant := "polite" + strings.TrimPrefix(row, name)
			i := slices.IndexFunc(scenarios(), func(s *scenario) bool { return s.name == name })
			c := slices.IndexFunc(contenders, func(c contender) bool { return c.name == entrant && c.enters(name) })
			if i < 0 || c < 0 {
				t.Fatalf("there is no scenario %s with a contender %s", name, entrant)
			}
			holdTo(t, playSeeds(t, i, contenders[c]), targets[row])
		})
	}
}

func holdTo(t *testing.T, r result, bounds map[string]float64) {
	if t.Log(r.Median); len(bounds) == 0 {
		t.Error("the row bounds nothing")
	}
	if n := r.Median["unclosed_bodies"]; n > 0 {
		t.Errorf("%.0f bodies were left open", n)
	}
	for figure, bound := range bounds {
		unmeasured := func(run map[string]float64) bool { _, ok := run[figure]; return !ok }
		got, want := r.Median[figure], "at most"
		met := got <= bound // false for NaN
		if figure == "efficiency" {
			met, want = got >= bound, "at least"
		}
		if slices.ContainsFunc(r.Seeds, unmeasured) {
			t.Errorf("%s was not measured on every seed: %v", figure, r.Seeds)
		} else if !met {
			t.Errorf("%s is %.4f, want %s %v; the seeds gave %v", figure, got, want, bound, r.Seeds)
		}
	}
}
