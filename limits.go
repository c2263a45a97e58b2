package polite

import "net/http"

// Limits are the ceilings on one host, or on all hosts together.
// A zero field sets no limit.
type Limits struct {
	Workers  int // requests in flight, each until its response body ends
	Rate     Rate
	Budgets  []Budget
	MaxQueue int // callers waiting; one more gets ErrQueueFull
}

// A Budget is one more rate, in units of the caller's choosing: tokens a minute,
// points an hour, requests a day. Package llm has ready-made ones.
//
// A request leaves when every budget and rate allows it, and pays them all at
// that instant, so none is spent while another is awaited.
type Budget struct {
	// Name identifies the budget in errors, in Stats and in a Store. It must
	// differ from the others in the same Limits.
	Name string
	Rate Rate

	// Cost estimates what a request will use. It must not read the request's
	// Body. Nil means 1. A cost above Rate.N gets ErrTooCostly.
	Cost func(*http.Request) int

	// Settle, if set, corrects the estimate. It is called with each response,
	// and may replace resp.Body to watch it go by. It calls used, then or later,
	// with what the request really used; only the first call counts, and without
	// one the estimate stands. An overrun is debt, which later requests wait out.
	Settle func(resp *http.Response, used func(int))

	// Refund gives back what Settle shows to be an overestimate. Leave it off
	// for providers that charge the estimate whatever is used.
	Refund bool
}
