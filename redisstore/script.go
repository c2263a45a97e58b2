package redisstore

import (
	"context"
	"embed"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed lua/*.lua
var luaFiles embed.FS

var (
	admitScript  = newScript("base", "slots", "meter", "scope", "line", "admit")
	reportScript = newScript("base", "slots", "meter", "scope", "report")
	renewScript  = newScript("base", "slots", "renew")
)

type script struct{ source, hash string }

// newScript joins files, since a script has no way to import one.
func newScript(parts ...string) script {
	var source []byte
	for _, part := range parts {
		text, err := luaFiles.ReadFile("lua/" + part + ".lua")
		if err != nil {
			panic(err)
		}
		source = append(source, text...)
	}
	return script{string(source), redis.NewScript(string(source)).Hash()}
}

// A call is the input of a script.
type call struct {
	keys []string
	args []any
}

func (c *call) add(args ...any) { c.args = append(c.args, args...) }

func (sc script) run(ctx context.Context, client redis.UniversalClient, c call) ([]int64, error) {
	reply, err := eval(ctx, client, "evalsha", sc.hash, c)
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		return eval(ctx, client, "eval", sc.source, c)
	}
	return reply, err
}

func eval(ctx context.Context, client redis.UniversalClient, verb, script string, c call) ([]int64, error) {
	args := append(make([]any, 0, 3+len(c.keys)+len(c.args)), verb, script, len(c.keys))
	for _, key := range c.keys {
		args = append(args, key)
	}
	cmd := redis.NewIntSliceCmd(ctx, append(args, c.args...)...)
	cmd.SetFirstKeyPos(3)
	if err := client.Process(ctx, sentOnce{cmd}); err != nil {
		return nil, err
	}
	return cmd.Val(), nil
}

// sentOnce stops the client from sending a command again when its reply is
// lost. It may have run, and would then charge or refund twice.
type sentOnce struct{ *redis.IntSliceCmd }

func (sentOnce) NoRetry() bool { return true }

// within gives up on f after the timeout. A deadline alone would not do: the
// client ignores it while reading, unless it has ContextTimeoutEnabled.
//
// The caller's cancellation is ignored, so that it is not taken for an outage
// and so that what Redis grants is never left without an owner.
func within[T any](ctx context.Context, timeout time.Duration, f func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := f(ctx)
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		var zero T
		return zero, fmt.Errorf("no answer in %v", timeout)
	}
}

// run runs a script within the Store's timeout. Any failure begins an outage.
func (s *Store) run(ctx context.Context, sc script, c call) ([]int64, error) {
	reply, err := within(ctx, s.opts.Timeout, func(ctx context.Context) ([]int64, error) {
		return sc.run(ctx, s.client, c)
	})
	if err != nil {
		s.fail(err)
	}
	return reply, err
}
