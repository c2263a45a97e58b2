package polite

import (
	"context"
	"time"
)

// A Store shares limits between processes. Package redisstore provides one;
// this interface matters only to those who write another.
//
// A Transport queues its callers itself, and asks the Store only about a request
// that its own limits would let go. Both methods are called concurrently, with
// no lock held, and must return within a short time even if the Store's backend
// does not answer.
type Store interface {
	// Admit grants all of a claim or none of it, and does not wait for either.
	// An error refuses the request, and reaches the caller inside an *Error.
	Admit(context.Context, Claim) (Grant, error)

	// Report tells the Store what became of a claim that it granted.
	Report(Report)
}

// A Claim is what one attempt needs from a Store.
type Claim struct {
	Host            string // a hash of the host's key, safe to store
	Shared, PerHost Limits // of which Workers, Rate and each budget's Name and Rate apply
	Weight          int    // slots to take from each Workers that is positive
	Costs           []int  // for Shared.Budgets and then PerHost.Budgets, in order
	Probe           bool   // let it through a pause
}

// A Grant is a Store's answer to a Claim.
type Grant struct {
	// OK reports that the claim is paid for, and that the request may leave
	// after Wait, which must be short. Otherwise nothing is paid, and Wait is
	// when to ask again; for GatePause, it is what remains of the pause.
	OK   bool
	Wait time.Duration

	Gate   Gate // the cause of a Wait: GateWorkers, GateRate, GateBudget or GatePause
	Shared bool // the cause holds every host, not only the claim's

	Lease    string // names what is held, for Report
	Degraded bool   // the Store is cut off, and answered for this process alone
}

// A Report is news of a granted Claim. One claim may have several.
type Report struct {
	Claim Claim
	Lease string

	Done   bool  // the attempt is over and its slots are free; said exactly once
	Unsent bool  // with Done: it never left, so what it paid may be given back
	Adjust []int // settlements to add to Claim.Costs; a negative one is a refund

	Pause    time.Duration // hold the claim's host for this long, unless it is held for longer
	PauseAll bool          // with Pause: hold every host
	Resume   bool          // a probe succeeded, so lift the pauses that it went through
}
