package dialect

import (
	"net/http"
	"slices"
	"strings"
)

// A field stands for a header that some dialect uses. The zero field stands
// for none, and is absent from every response.
type field uint8

// maxFields sizes a sheet, which every response pays to clear. Raise it when
// the table outgrows it; header panics at start-up until then.
const maxFields = 68

// The index of header names. It is written only while the package initializes.
var (
	names   = []string{""} // by field, in canonical form
	buckets [1024][]field  // by hash of the name
)

// header enters name in the index and returns its field.
func header(name string) field {
	if f := lookup(name); f != 0 {
		return f
	}
	if len(names) == maxFields {
		panic("dialect: the table has outgrown maxFields")
	}
	f := field(len(names))
	names = append(names, http.CanonicalHeaderKey(name))
	buckets[hash(name)] = append(buckets[hash(name)], f)
	return f
}

// hash ignores case and reads only a name's length and two of its bytes, chosen
// to tell Limit from Reset. That sends most ordinary headers to an empty bucket.
func hash(name string) uint {
	n := uint(len(name))
	return (n*97 + uint(name[n/2]|0x20)*31 + uint(name[n-2]|0x20)) % uint(len(buckets))
}

func lookup(name string) field {
	if len(name) < 2 {
		return 0
	}
	bucket := buckets[hash(name)]
	// Names from the wire are canonical, and == is far cheaper than EqualFold.
	for _, f := range bucket {
		if names[f] == name {
			return f
		}
	}
	for _, f := range bucket {
		if len(names[f]) == len(name) && strings.EqualFold(names[f], name) {
			return f
		}
	}
	return 0
}

// A sheet holds the lines of the headers that dialects use, by field.
type sheet [maxFields][]string

// fill walks h once. Asking h for each name would cost more, and would miss
// the keys of a hand-built response that are not canonical. It reports whether
// there is anything to read: a Date alone is not.
func (s *sheet) fill(h http.Header) (found bool) {
	for name, lines := range h {
		f := lookup(name)
		if f == 0 {
			continue
		}
		lines = firstLines(lines)
		if s[f] != nil {
			// One name in two spellings. Sorting keeps the map's order out of the result.
			lines = slices.Concat(s[f], lines)
			slices.Sort(lines)
			lines = firstLines(lines)
		}
		s[f] = lines
		found = found || f != date
	}
	return found
}

func firstLines(lines []string) []string {
	return lines[:min(len(lines), maxLines)]
}

func (s *sheet) has(f field) bool { return len(s[f]) > 0 }

func (s *sheet) list(f field) list { return list{lines: s[f]} }

// sole returns the line of f if it has just one, and otherwise "". Nearly every
// header is one plain value, which is cheaper to try than to split as a list.
func (s *sheet) sole(f field) string {
	if len(s[f]) != 1 || len(s[f][0]) > maxLineBytes {
		return ""
	}
	return s[f][0]
}

// text returns the first line of f, for a header that is not a list.
func (s *sheet) text(f field) string {
	if !s.has(f) || len(s[f][0]) > maxLineBytes {
		return ""
	}
	return trim(s[f][0])
}
