package polite

import "context"

// options are what a context says about its requests.
type options struct {
	priority, weight int
	idempotent       bool
}

type optionsKey struct{}

func optionsOf(ctx context.Context) options {
	o, _ := ctx.Value(optionsKey{}).(options)
	return o
}

// WithPriority returns a context whose requests go ahead of those with a lower
// priority; 0 is normal. Within a level it is first come, first served. So that nobody
// starves, the longest-waiting caller gets a turn once it has been passed over 16
// times and for 10 seconds.
func WithPriority(ctx context.Context, priority int) context.Context {
	o := optionsOf(ctx)
	o.priority = priority
	return context.WithValue(ctx, optionsKey{}, o)
}

// WithWeight returns a context whose requests each take so many slots, and
// at least one. A weight above a configured Workers gets ErrTooCostly.
func WithWeight(ctx context.Context, slots int) context.Context {
	o := optionsOf(ctx)
	o.weight = slots
	return context.WithValue(ctx, optionsKey{}, o)
}

// WithIdempotent returns a context whose requests are safe to send again,
// whatever their method.
func WithIdempotent(ctx context.Context) context.Context {
	o := optionsOf(ctx)
	o.idempotent = true
	return context.WithValue(ctx, optionsKey{}, o)
}
