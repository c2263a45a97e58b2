package fanout

import (
	"runtime"
	"runtime/debug"
)

// A crash is a panic or a runtime.Goexit, on its way to another goroutine.
type crash struct {
	value any // from recover; nil for Goexit
}

// guard calls f and then, however f ends, done: with nil if f returned.
func guard(f func(), done func(*crash)) {
	returned := false
	defer func() {
		if returned {
			done(nil)
			return
		}
		value := recover()
		if err, ok := value.(runtime.Error); ok {
			value = &fault{err, debug.Stack()}
		}
		done(&crash{value})
	}()
	f()
	returned = true
}

func (c *crash) raise() {
	if c.value == nil {
		runtime.Goexit()
	}
	panic(c.value)
}

// A fault is a runtime.Error with its stack, without which "nil pointer
// dereference" says nothing. Other panics are not wrapped, since callers compare
// their values, as net/http does with ErrAbortHandler.
type fault struct {
	err   runtime.Error
	stack []byte
}

func (f *fault) Error() string { return f.err.Error() + "\n\n" + string(f.stack) }
func (f *fault) Unwrap() error { return f.err }
func (f *fault) RuntimeError() {}
