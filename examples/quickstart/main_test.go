package main

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
)

func TestCompare(t *testing.T) {
	var out strings.Builder
	b := batch{jobs: 12, workers: 12, limit: polite.Rate{N: 10, Per: time.Second, Burst: 10}}
	if err := b.compare(&out, io.Discard); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`net/http +\d+ `, `go-retryablehttp +12 +0 `, `polite +12 +0 `, `diagnosis: \w+`} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("nothing matches %q in:\n%s", want, &out)
		}
	}
}

func TestARejectedJobIsLost(t *testing.T) {
	b := batch{jobs: 12, workers: 4, limit: polite.Rate{N: 5, Per: time.Hour, Burst: 5}}
	if o := b.run("plain", &http.Client{}, io.Discard); o.lost != 7 || o.rejected != 7 {
		t.Errorf("lost %d with %d rejected, want 7 and 7", o.lost, o.rejected)
	}
}
