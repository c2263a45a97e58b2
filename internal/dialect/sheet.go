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
	buckets [512][]field   // by hash of the name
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

// hash ignores case and reads only a name's length and ends. That is enough to
// send most ordinary headers to an empty bucket.
func hash(name string) uint {
	first, last := uint(name[0]|0x20), uint(name[len(name)-1]|0x20)
	return (uint(len(name))*37 + first*11 + last) % uint(len(buckets))
}

func lookup(name string) field {
	if name == "" {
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
// the keys of a hand-built response that are not canonical.
func (s *sheet) fill(h http.Header) {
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
	}
}

func firstLines(lines []string) []string {
	return lines[:min(len(lines), maxLines)]
}

func (s *sheet) has(f field) bool { return len(s[f]) > 0 }

func (s *sheet) list(f field) list { return list{lines: s[f]} }

// text returns the first line of f, for a header that is not a list.
func (s *sheet) text(f field) string {
	if !s.has(f) || len(s[f][0]) > maxLineBytes {
		return ""
	}
	return trim(s[f][0])
}
