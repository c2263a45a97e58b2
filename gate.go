package polite

import "github.com/polite/polite/internal/gate"

// A Gate is something that a request can be made to wait for.
type Gate string

// The gates.
const (
	GateWorkers Gate = "workers" // a slot
	GateRate    Gate = "rate"    // a configured Rate
	GateBudget  Gate = "budget"  // a configured Budget
	GatePause   Gate = "pause"   // a wait that the server asked for, or the ramp after it
	GateQuota   Gate = "quota"   // a quota that the server reports in headers
	GateLearned Gate = "learned" // a rate or a concurrency learned from refusals or latency
	GateOutage  Gate = "outage"  // a host that is down
	GateStore   Gate = "store"   // an answer from Config.Store
)

// gates names the scheduler's causes.
var gates = [...]Gate{
	gate.Workers: GateWorkers, gate.Rate: GateRate, gate.Budget: GateBudget, gate.Pause: GatePause,
	gate.Quota: GateQuota, gate.Learned: GateLearned, gate.Outage: GateOutage, gate.Store: GateStore,
}
