package deepcopy

import (
	"reflect"
	"unsafe"
)

// This file has what the package assumes of how Go lays out values. Every copy is allocated as its own type.

const wordSize = unsafe.Sizeof(uintptr(0))

// interfaceWords is the layout of an interface. Data points to the value, in a box that never
// changes, or is the value itself if that is pointer-shaped.
type interfaceWords struct {
	typ  unsafe.Pointer
	data unsafe.Pointer
}

// sliceWords is the layout of a slice.
type sliceWords struct {
	data     unsafe.Pointer
	len, cap int
}

// withMethods stands for any interface that has methods. They are all laid out alike.
type withMethods interface{ method() }

// nothing is what empty slices point to.
var nothing struct{}

func unpack(v any) interfaceWords { return *(*interfaceWords)(unsafe.Pointer(&v)) }

func pack(typ, data unsafe.Pointer) any {
	return *(*any)(unsafe.Pointer(&interfaceWords{typ, data}))
}

// typeWord returns the first word of an empty interface that holds a t.
func typeWord(t reflect.Type) unsafe.Pointer {
	return (*interfaceWords)(unsafe.Pointer(&t)).data
}

// isPointerShaped reports whether an interface holds a t in its data word, without a box.
func isPointerShaped(t reflect.Type) bool {
	return t.Size() == wordSize && unpack(reflect.Zero(t).Interface()).data == nil
}

// textSize adds up the lengths of the strings at the given offsets from p.
func textSize(offsets []uintptr, p unsafe.Pointer) (size int) {
	for _, offset := range offsets {
		size += len(*(*string)(unsafe.Add(p, offset)))
	}
	return size
}

// at returns the variable at p, settable even if it is an unexported field. It is a quicker
// reflect.NewAt(n.typ, p).Elem().
func (n *node) at(p unsafe.Pointer) reflect.Value {
	return reflect.ValueOf(pack(n.pointerWord, p)).Elem()
}

// index returns the address of element i of the array of n's type at p.
func (n *node) index(p unsafe.Pointer, i int) unsafe.Pointer { return unsafe.Add(p, i*n.size) }

// clone returns a new variable that is assigned the one at src.
func (n *node) clone(src unsafe.Pointer) unsafe.Pointer {
	dst := reflect.New(n.typ).UnsafePointer()
	n.assign(dst, src)
	return dst
}

// cloneElements returns a new array that is assigned the first elements of a slice of n's type.
func (n *node) cloneElements(src unsafe.Pointer, length int) unsafe.Pointer {
	if n.cloner != nil {
		return n.cloner(src, length)
	}
	var dst sliceWords
	slice := n.at(unsafe.Pointer(&dst))
	slice.Grow(length) // unlike MakeSlice, allocates no header
	dst.len = length
	if n.elem.resets {
		n.elem.assignEach(dst.data, src, length)
	} else {
		reflect.Copy(slice, n.at(unsafe.Pointer(&sliceWords{src, length, length})))
	}
	return dst.data
}

// A cloner is cloneElements for one common type of element, without reflection.
type cloner func(src unsafe.Pointer, length int) unsafe.Pointer

var cloners = map[reflect.Type]cloner{
	reflect.TypeFor[byte]():    cloneArray[byte],
	reflect.TypeFor[int]():     cloneArray[int],
	reflect.TypeFor[int64]():   cloneArray[int64],
	reflect.TypeFor[float64](): cloneArray[float64],
	reflect.TypeFor[string]():  cloneArray[string],
	reflect.TypeFor[any]():     cloneArray[any],
}

func cloneArray[E any](p unsafe.Pointer, length int) unsafe.Pointer {
	src := unsafe.Slice((*E)(p), length)
	dst := make([]E, len(src))
	copy(dst, src)
	return unsafe.Pointer(unsafe.SliceData(dst))
}

// assign sets the zero variable at dst to the one at src. It does not read the state of a lock,
// for which other goroutines may be contending.
func (n *node) assign(dst, src unsafe.Pointer) {
	switch {
	case !n.resets:
		n.at(dst).Set(n.at(src))
	case n.op == opArray:
		n.elem.assignEach(dst, src, n.length)
	default:
		for _, f := range n.fields {
			f.node.assign(unsafe.Add(dst, f.offset), unsafe.Add(src, f.offset))
		}
	}
}

func (n *node) assignEach(dst, src unsafe.Pointer, length int) {
	for i := range length {
		n.assign(n.index(dst, i), n.index(src, i))
	}
}

// move assigns a T that vet would not let be assigned.
func move[T any](dst, src unsafe.Pointer) { *(*T)(dst) = *(*T)(src) }
