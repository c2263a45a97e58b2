package law

// A crowd is the requests that were under way when one of them was refused.
// Under a cap some of them get through; a host that is shut refuses them all.
type crowd struct {
	last       uint64 // the seq of the latest
	size, left int    // left: not yet refused
}

// refused takes in a refusal, with so many requests still unanswered. It
// reports whether that was the last of its crowd.
func (c *crowd) refused(s Stamp, latest uint64, unanswered int) bool {
	if s.seq > c.last {
		*c = crowd{last: latest, size: unanswered + 1, left: unanswered + 1}
	}
	c.left--
	return c.left == 0
}
