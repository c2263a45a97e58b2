// Package dialect reads what a response says about rate limits, in the many
// ways that providers say it. It keeps no state and never reads the clock.
package dialect

import "time"

// A Reading is what one response says about the limits behind it.
type Reading struct {
	Throttled bool // the server says to slow down
	Final     bool // waiting cannot help

	// Wait is how long to stay away, or Unknown.
	Wait time.Duration
	// Named reports that the server asked for Wait outright. Otherwise it is
	// inferred from the reset of a spent quota.
	Named bool

	// Scope names the part of the API that Quotas apply to, such as GitHub's
	// "search". Empty means the whole host.
	Scope  string
	Quotas []Quota // at most MaxQuotas
}

// Unknown stands for a count or a duration that the response does not give.
const Unknown = -1

// MaxQuotas bounds the quotas read from one response.
const MaxQuotas = 8

// A Quota is one allowance, as it stood when the server counted the request.
type Quota struct {
	Name      string // tells it from the others in its Scope, from one response to the next
	Unit      Unit
	Limit     int64 // or Unknown
	Remaining int64
	Reset     time.Duration // from the response, or Unknown

	// Refills reports a bucket that refills steadily and is full at Reset,
	// rather than a window that ends then.
	Refills bool
}

// A Unit is what a Quota counts.
type Unit uint8

// The units. Tokens counts input and output together.
const (
	Requests Unit = iota
	Tokens
	InputTokens
	OutputTokens
)
