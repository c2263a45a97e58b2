package llm

import "bytes"

const dataField = "data:"

// An eventStream passes the data of server-sent events to a scanner as it arrives,
// holding no line and no event.
type eventStream struct {
	matched int  // bytes of dataField that the line starts with
	skip    bool // the line is a comment or another field
	afterCR bool // so a line feed ends no further line
}

func (e *eventStream) scan(p []byte, s *scanner) {
	for len(p) > 0 {
		c, n := p[0], 1
		switch {
		case c == '\n' && e.afterCR:
		case c == '\n' || c == '\r':
			if e.matched == 0 && !e.skip {
				s.reset() // so that a malformed event spoils no other
			}
			e.matched, e.skip = 0, false
		case e.skip:
			n = lineLength(p)
		case e.matched == len(dataField):
			n = lineLength(p)
			s.scan(p[:n])
		case c == dataField[e.matched]:
			e.matched++
		default:
			e.skip = true
		}
		e.afterCR = c == '\r'
		p = p[n:]
	}
}

// lineLength is the number of bytes before the first line ending in p.
func lineLength(p []byte) int {
	if i := bytes.IndexByte(p, '\n'); i >= 0 {
		p = p[:i]
	}
	if i := bytes.IndexByte(p, '\r'); i >= 0 {
		return i
	}
	return len(p)
}
