package llm

import (
	"bytes"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	maxDepth = 32 // levels that a path names; anything deeper shares the path of the last
	maxKey   = 64 // bytes; no key that matters is longer
)

type tokenKind int

const (
	none tokenKind = iota
	key            // its path ends in the key itself
	str
	bare // a number, true, false or null
	end  // of the object or array at the path
)

// A token is valid only during the call that it is passed to.
type token struct {
	kind tokenKind
	text []byte // decoded, and cut to the scanner's keep
	size int64  // of the text before it was cut
}

// count reads a number that is not negative.
func (t token) count() (int, bool) {
	if t.kind != bare || t.size != int64(len(t.text)) || t.text[0] < '0' || t.text[0] > '9' {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(t.text), 64)
	if err != nil {
		return 0, false
	}
	return int(min(f, maxCount)), true
}

// A scanner reads JSON in pieces of any size, and passes each token to visit with
// its path, such as ".choices[].finish_reason". Unlike encoding/json it is pushed
// its input, and its memory grows with neither long strings nor deep nesting.
//
// It does not validate. A token is held until the punctuation after it says what
// it is, so a number cut off by a broken stream is never reported.
type scanner struct {
	visit func(path []byte, t token)
	keep  int // bytes of each token; at least maxKey

	path   []byte
	depth  int
	starts [maxDepth]int // where each open level's part of path begins
	held   token

	inString bool
	escape   []byte // an unfinished escape sequence
	high     rune   // the first half of a surrogate pair
}

// reset forgets any unfinished value.
func (s *scanner) reset() {
	s.path, s.escape = s.path[:0], s.escape[:0]
	s.depth, s.held.kind, s.inString, s.high = 0, none, false, 0
}

func (s *scanner) scan(p []byte) {
	for len(p) > 0 {
		n := 1
		switch {
		case len(s.escape) > 0:
			s.unescape(p[0])
		case s.inString:
			n = s.scanString(p)
		case delimiter[p[0]]:
			s.punctuate(p[0])
		default:
			for n < len(p) && !delimiter[p[n]] {
				n++
			}
			if s.held.kind != bare {
				s.begin(bare)
			}
			s.add(p[:n])
		}
		p = p[n:]
	}
}

var delimiter = [256]bool{
	' ': true, '\t': true, '\r': true, '\n': true,
	'"': true, ':': true, ',': true, '{': true, '}': true, '[': true, ']': true,
}

func (s *scanner) punctuate(c byte) {
	switch c {
	case '"':
		s.begin(str)
		s.inString = true
	case ':':
		s.name()
	case ',':
		s.flush()
	case '{', '[':
		s.open(c == '[')
	case '}', ']':
		s.flush()
		s.close()
	}
}

func (s *scanner) open(array bool) {
	s.held.kind = none
	if s.depth < maxDepth {
		s.starts[s.depth] = len(s.path)
		if array {
			s.path = append(s.path, "[]"...)
		}
	}
	s.depth++
}

func (s *scanner) close() {
	if s.depth == 0 {
		return
	}
	s.depth--
	if s.depth < maxDepth {
		s.path = s.path[:s.starts[s.depth]]
	}
	s.visit(s.path, token{kind: end})
}

// name makes the held string the current level's key.
func (s *scanner) name() {
	if s.held.kind != str || s.depth == 0 {
		return
	}
	if s.depth <= maxDepth {
		name := s.held.text
		if s.held.size > maxKey || bytes.ContainsAny(name, ".[") {
			name = []byte("?") // or it could pass for a different path
		}
		s.path = append(append(s.path[:s.starts[s.depth-1]], '.'), name...)
	}
	s.held.kind = key
	s.flush()
}

func (s *scanner) begin(kind tokenKind) { s.held = token{kind: kind, text: s.held.text[:0]} }

func (s *scanner) add(p []byte) {
	s.held.size += int64(len(p))
	s.held.text = append(s.held.text, p[:min(len(p), s.keep-len(s.held.text))]...)
}

func (s *scanner) flush() {
	if s.held.kind != none {
		s.visit(s.path, s.held)
		s.held.kind = none
	}
}

// scanString takes p up to the string's end or its next escape, and returns how much that was.
func (s *scanner) scanString(p []byte) int {
	for i, c := range p {
		switch c {
		case '"':
			s.inString, s.high = false, 0
		case '\\':
			s.escape = append(s.escape, c)
		default:
			continue
		}
		s.add(p[:i])
		return i + 1
	}
	s.add(p)
	return len(p)
}

var escapes = [256]rune{'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', '"': '"', '/': '/', '\\': '\\'}

// unescape takes one more byte of an escape sequence.
func (s *scanner) unescape(c byte) {
	s.escape = append(s.escape, c)
	r := escapes[c]
	if s.escape[1] == 'u' {
		if len(s.escape) < len(`\u0000`) {
			return
		}
		code, _ := strconv.ParseUint(string(s.escape[2:]), 16, 16) // nonsense reads as 0
		r = rune(code)
	}
	s.escape = s.escape[:0]

	if utf16.IsSurrogate(r) {
		if s.high == 0 {
			s.high = r
			return
		}
		r = utf16.DecodeRune(s.high, r)
	}
	s.high = 0
	var buf [utf8.UTFMax]byte
	s.add(utf8.AppendRune(buf[:0], r))
}
