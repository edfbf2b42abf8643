// Package stackmark writes a number into a goroutine's call stack and reads it back.
//
// Go has no goroutine identity, yet a call such as Close has to know whether it runs inside one of
// the handlers that it would wait for. Run spells a number as nested calls, one function per
// base-4 digit, which costs a few nanoseconds. Find walks the stack, and is for slow paths.
package stackmark

import (
	"reflect"
	"runtime"
	"slices"
)

// Run calls f with mark, which must not be zero, on the stack. No function that spells may be
// inlined, as a profile would have it: Find would then see a digit's frame twice.
//
//go:noinline
func Run(mark uint64, f func()) { spell(mark, f) }

//go:noinline
func spell(rest uint64, f func()) {
	switch {
	case rest == 0:
		f()
	case rest&3 == 0:
		digit0(rest>>2, f)
	case rest&3 == 1:
		digit1(rest>>2, f)
	case rest&3 == 2:
		digit2(rest>>2, f)
	default:
		digit3(rest>>2, f)
	}
}

//go:noinline
func digit0(rest uint64, f func()) { spell(rest, f) }

//go:noinline
func digit1(rest uint64, f func()) { spell(rest, f) }

//go:noinline
func digit2(rest uint64, f func()) { spell(rest, f) }

//go:noinline
func digit3(rest uint64, f func()) { spell(rest, f) }

var (
	speller = entry(spell)
	digits  = []uintptr{entry(digit0), entry(digit1), entry(digit2), entry(digit3)}
)

func entry(f func(uint64, func())) uintptr { return reflect.ValueOf(f).Pointer() }

// Find returns the marks on the calling goroutine's stack, innermost first.
func Find() []uint64 {
	var marks []uint64
	var mark uint64
	for _, pc := range callers(make([]uintptr, 64)) {
		fn := runtime.FuncForPC(pc - 1).Entry()
		if digit := slices.Index(digits, fn); digit >= 0 {
			mark = mark<<2 | uint64(digit)
		} else if fn != speller && mark != 0 {
			marks, mark = append(marks, mark), 0
		}
	}
	return marks
}

func callers(buf []uintptr) []uintptr {
	for {
		if n := runtime.Callers(0, buf); n < len(buf) {
			return buf[:n]
		}
		buf = make([]uintptr, 4*len(buf))
	}
}
