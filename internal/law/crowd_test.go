package law

import "testing"

func TestACrowdIsShutOutOnlyIfAllOfItIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		refused []uint64 // of five under way, in the order of answering
		want    bool
	}{
		"all":                      {[]uint64{3, 1, 2, 5, 4}, true},
		"all but one":              {[]uint64{3, 2, 5, 4}, false},
		"that, and one from later": {[]uint64{3, 2, 5, 4, 6}, false},
	} {
		var under crowd
		var got bool
		for i, seq := range c.refused {
			got = under.refused(Stamp{seq: seq}, max(seq, 5), max(4-i, int(seq)-5))
		}
		if got != c.want {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}
