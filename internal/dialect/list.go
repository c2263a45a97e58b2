package dialect

// A list walks the comma-separated items of a header. Repeated lines and one
// line that a proxy has joined read alike.
type list struct {
	lines []string
	rest  string // of the current line
	count int
}

func (l *list) next() (item string, ok bool) {
	for l.rest == "" {
		if len(l.lines) == 0 {
			return "", false
		}
		if len(l.lines[0]) <= maxLineBytes {
			l.rest = l.lines[0]
		}
		l.lines = l.lines[1:]
	}
	if l.count == maxItems {
		return "", false
	}
	l.count++
	item, l.rest = cut(l.rest, ',')
	return item, true
}

// cut splits s at the first sep outside double quotes, and trims what comes
// before it. A quote that never closes takes the rest of s with it.
func cut(s string, sep byte) (before, after string) {
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case sep:
			return trim(s[:i]), s[i+1:]
		case '"':
			for i++; i < len(s) && s[i] != '"'; i++ {
				if s[i] == '\\' {
					i++
				}
			}
		}
	}
	return trim(s), ""
}

// param returns the value of key among params, which read `a=1; b="x"`, or "".
func param(params, key string) string {
	for params != "" {
		var p string
		p, params = cut(params, ';')
		if k, v := cut(p, '='); k == key {
			return unquote(trim(v))
		}
	}
	return ""
}

// unquote leaves escapes in place: values are compared, never decoded.
func unquote(s string) string {
	if len(s) >= 2 && s[0] == '"' && s[len(s)-1] == '"' {
		return s[1 : len(s)-1]
	}
	return s
}

// trim drops HTTP's optional white space. Unlike strings.TrimSpace it inlines.
func trim(s string) string {
	for s != "" && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	for s != "" && (s[len(s)-1] == ' ' || s[len(s)-1] == '\t') {
		s = s[:len(s)-1]
	}
	return s
}
