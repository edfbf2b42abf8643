package stackmark

import (
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
)

const maxTraceFrames = 100

type trace struct {
	pcs  []uintptr
	text []byte
}

// traces keeps recent traces by a hash of their calls. A storm of panics has few places, and a dead
// letter keeps each one's trace.
var traces [256]atomic.Pointer[trace]

// Trace returns the caller's stack as debug.Stack lays it out, but without marks, arguments or the
// goroutine's number. Calls from one place therefore share the result, which must not be changed.
func Trace() []byte {
	pcs := make([]uintptr, 2*maxTraceFrames)
	pcs = slices.DeleteFunc(pcs[:runtime.Callers(2, pcs)], func(pc uintptr) bool {
		fn := runtime.FuncForPC(pc - 1).Entry()
		return fn == speller || slices.Contains(digits, fn)
	})
	pcs = pcs[:min(len(pcs), maxTraceFrames)]
	var hash uintptr
	for _, pc := range pcs {
		hash = hash*31 + pc
	}
	slot := &traces[(hash^hash>>8)%uintptr(len(traces))]
	if t := slot.Load(); t != nil && slices.Equal(t.pcs, pcs) {
		return t.text
	}
	text := []byte("goroutine [running]:\n")
	frames := runtime.CallersFrames(pcs)
	for more := len(pcs) > 0; more; {
		var f runtime.Frame
		f, more = frames.Next()
		text = fmt.Appendf(text, "%s(...)\n\t%s:%d\n", f.Function, f.File, f.Line)
	}
	t := &trace{slices.Clone(pcs), slices.Clip(text)}
	slot.Store(t)
	return t.text
}
