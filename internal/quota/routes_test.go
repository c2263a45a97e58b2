package quota_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/polite/polite/internal/quota"
)

func TestRoutes(t *testing.T) {
	// Each entry is a path and its scope.
	for name, c := range map[string]struct{ learn, want []string }{
		"nothing is known at first": {nil, []string{"/repos=", "="}},
		"a first segment stands for all under it": {
			[]string{"/search/issues=search", "/repos/a/b=core"},
			[]string{"/search/users=search", "/search=search", "/repos/c/d/pulls=core", "/graphql="},
		},
		"what all paths start with tells nothing": {
			[]string{"/api/v3/search/issues=search", "/2.1/tweets=tweets"},
			[]string{"/api/v3/search/users=search", "/api/v3/repos/a=", "/2.1/users="},
		},
		"paths that differ are split where they part": {
			[]string{"/guilds/1/members=members", "/guilds/1/roles=roles"},
			[]string{"/guilds/1/members/7=members", "/guilds/1/roles=roles", "/guilds/1/bans=", "/guilds/2/roles="},
		},
		"a path is told from those under it": {
			[]string{"/search=all", "/search/code=code"},
			[]string{"/search=all", "/search/code=code", "/search/code/more=code"},
		},
		"a path that changes scope splits nothing": {
			[]string{"/search/code=old", "/search/code=new"},
			[]string{"/search/code=new", "/search/users=new"},
		},
		"past the fourth segment the latest wins": {
			[]string{"/a/b/c/d/e=first", "/a/b/c/d/f=second"},
			[]string{"/a/b/c/d/e=second"},
		},
		"odd paths": {
			[]string{"=root", "/a=bare", "/a/=slash", "/a//b=double", "/" + strings.Repeat("x", 500) + "=long"},
			[]string{"/=root", "/a//b=double", "/" + strings.Repeat("x", 900) + "=long"},
		},
	} {
		var r quota.Routes
		for _, entry := range c.learn {
			path, scope, _ := strings.Cut(entry, "=")
			r.Learn(path, scope)
		}
		for _, entry := range c.want {
			if path, want, _ := strings.Cut(entry, "="); r.Scope(path) != want {
				t.Errorf("%s: %.40q draws on %q, want %q", name, path, r.Scope(path), want)
			}
		}
	}
}

func TestRoutesForgetOldPathsRatherThanGrow(t *testing.T) {
	var r quota.Routes
	for i := range 1000 {
		path := "/p" + strconv.Itoa(i)
		if r.Learn(path, path); r.Scope(path) != path {
			t.Fatalf("%s was not learned", path)
		}
	}
	if got := r.Scope("/p0"); got != "" {
		t.Errorf("the first of 1,000 paths still draws on %q", got)
	}
}
