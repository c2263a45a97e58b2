// Package estimate carries a request's size in tokens from package llm, which
// reads it from the body, to the Transport, which paces token quotas by it.
//
// The Transport offers a blank Note in the context of the request that it hands
// to Config.Key and Budget.Cost. Whichever of them reads the body first fills it
// in, so the body is read once.
package estimate

import "context"

// A Note is what one request is expected to use. It is filled in before the
// request is queued, by the calling goroutine, and only read afterwards.
type Note struct {
	Filled        bool
	Model         string
	Input, Output int // tokens
}

// Key is the context key under which a *Note is offered.
type Key struct{}

// From returns the Note that ctx offers, or nil.
func From(ctx context.Context) *Note {
	note, _ := ctx.Value(Key{}).(*Note)
	return note
}
