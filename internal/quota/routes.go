package quota

import "strings"

const (
	// maxDepth is how many segments of a path can tell two scopes apart.
	maxDepth = 4
	// maxRoutes and maxRoute bound the memory used; a full table starts again.
	maxRoutes = 256
	maxRoute  = 128
)

// Routes predicts which scope of a host a request will draw on, which servers
// say only in the answer. A path's first segment stands for all paths under it,
// until two of them prove to differ; then it is split on the next segment.
// The zero Routes knows no scope.
type Routes struct {
	routes map[string]route // by prefix
}

type route struct {
	scope string
	path  string // the one that named the scope
	split bool
}

// Scope returns the scope expected for path, or "".
func (r *Routes) Scope(path string) string {
	if r.routes == nil {
		return ""
	}
	path = significant(path)
	for depth := 1; ; depth++ {
		if found := r.routes[prefix(path, depth)]; !found.split {
			return found.scope
		}
	}
}

// Learn records that path drew on scope.
func (r *Routes) Learn(path, scope string) {
	if r.routes == nil || len(r.routes) >= maxRoutes {
		r.routes = map[string]route{}
	}
	path = significant(path)
	for depth := 1; ; depth++ {
		key := prefix(path, depth)
		found, ok := r.routes[key]
		switch {
		case found.split:
		case !ok || found.scope == scope || found.path == path || depth == maxDepth:
			path = strings.Clone(path)
			r.routes[prefix(path, depth)] = route{scope: scope, path: path}
			return
		default:
			r.routes[key] = route{split: true}
			r.routes[prefix(found.path, depth+1)] = found
		}
	}
}

// significant drops what all of an API's paths start with, such as "/api/v3".
func significant(path string) string {
	for {
		segment, rest, more := strings.Cut(path, "/")
		if !more || segment != "api" && strings.Trim(segment, "v0123456789.") != "" {
			return path[:min(len(path), maxRoute)]
		}
		path = rest
	}
}

// prefix returns the first depth segments of path.
// A path with too few is padded, so that each depth has its own keys.
func prefix(path string, depth int) string {
	for i := range len(path) {
		if path[i] == '/' {
			if depth--; depth == 0 {
				return path[:i]
			}
		}
	}
	if depth == 1 {
		return path
	}
	return path + strings.Repeat("/", depth-1)
}
