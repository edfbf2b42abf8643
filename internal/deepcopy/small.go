package deepcopy

import (
	"reflect"
	"slices"
	"unsafe"
)

// Cloning a small variable through reflection takes twice as long as new(*p). But the allocator
// and the collector care only for which words of a type hold pointers, so there is a compiled
// stand-in for each pattern of up to smallWords words.

const (
	wordSize   = unsafe.Sizeof(uintptr(0))
	smallWords = 5
)

// A cloner returns a new variable that is assigned the one at src.
type cloner func(src unsafe.Pointer) unsafe.Pointer

// smallCloner returns nil unless t is a small number of words, and is aligned as they are.
func smallCloner(t reflect.Type) cloner {
	if t.Size() > smallWords*wordSize || uintptr(t.Align()) < wordSize {
		return nil
	}
	return past0[struct{}](pointerWords(t))
}

// pointerWords tells for each word of t whether it holds a pointer.
func pointerWords(t reflect.Type) []bool {
	words := make([]bool, t.Size()/wordSize)
	if len(words) == 0 {
		return nil
	}
	switch t.Kind() {
	case reflect.Pointer:
		words[0] = isPointerShaped(t)
	case reflect.UnsafePointer, reflect.Map, reflect.Chan, reflect.Func, reflect.String, reflect.Slice:
		words[0] = true
	case reflect.Interface:
		words[0], words[1] = true, true
	case reflect.Array:
		copy(words, slices.Repeat(pointerWords(t.Elem()), t.Len()))
	case reflect.Struct:
		for f := range t.Fields() {
			copy(words[f.Offset/wordSize:], pointerWords(f.Type))
		}
	}
	return words
}

// A stand-in S grows by a word at a time.
type (
	andPointer[S any] struct {
		Head S
		Word unsafe.Pointer
	}
	andNumber[S any] struct {
		Head S
		Word uintptr
	}
)

// Each of these has the stand-in for the words so far, and is given the rest. One function cannot
// do for all, since it would have endless instances.
func past0[S any](w []bool) cloner { return grow[S](w, past1[andPointer[S]], past1[andNumber[S]]) }
func past1[S any](w []bool) cloner { return grow[S](w, past2[andPointer[S]], past2[andNumber[S]]) }
func past2[S any](w []bool) cloner { return grow[S](w, past3[andPointer[S]], past3[andNumber[S]]) }
func past3[S any](w []bool) cloner { return grow[S](w, past4[andPointer[S]], past4[andNumber[S]]) }
func past4[S any](w []bool) cloner { return grow[S](w, past5[andPointer[S]], past5[andNumber[S]]) }
func past5[S any]([]bool) cloner {
	return func(src unsafe.Pointer) unsafe.Pointer { return unsafe.Pointer(new(*(*S)(src))) }
}

func grow[S any](words []bool, withPointer, withNumber func([]bool) cloner) cloner {
	switch {
	case len(words) == 0:
		return past5[S](nil)
	case words[0]:
		return withPointer(words[1:])
	default:
		return withNumber(words[1:])
	}
}
