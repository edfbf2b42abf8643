package deepcopy

import (
	"reflect"
	"unsafe"
)

// A copier is the state of one walk over a value.
//
// The addresses that its methods are given may be on the stack. They keep only pointers that
// they load from there, which lets the compiler leave the value where it is.
type copier struct {
	size, limit int
	err         error // the limit that was passed; the copy is then unfinished, and useless
	measuring   bool  // the walk is over the original: it allocates and writes nothing
	own         bool  // the original is a copy: its text needs no counting, and its maps have no spare room
	tracking    bool
	graph       *graph // if tracking, from the first reference on
	level       int
	keyDepth    int // above 0 while inside a map's key
}

// count adds bytes that are about to be allocated or kept, and reports whether to go on.
func (c *copier) count(bytes int) bool {
	if c.err != nil {
		return false
	}
	if bytes > c.limit-c.size {
		c.err = ErrTooBig
		return false
	}
	c.size += bytes
	return true
}

// detach makes the value at p, which was assigned from another, share nothing with it.
func (c *copier) detach(n *node, p unsafe.Pointer) {
	if !c.own && !c.count(textSize(n.strings, p)) {
		return
	}
	for _, s := range n.steps {
		n, p := s.node, unsafe.Add(p, s.offset)
		switch n.op {
		case opPointer:
			if src := *(*unsafe.Pointer)(p); src != nil {
				c.set(p, c.copyVariable(n.elem, src))
			}
		case opMap:
			if src := *(*unsafe.Pointer)(p); src != nil {
				c.set(p, c.copyMap(n, src))
			}
		case opBox:
			c.set(p, c.copyBox(n.elem, *(*unsafe.Pointer)(p)))
		case opSlice:
			if src := *(*sliceWords)(p); src.data != nil {
				if dst := c.copySlice(n, src.data, src.len); !c.measuring {
					*(*sliceWords)(p) = sliceWords{dst, src.len, src.len}
				}
			}
		case opAny:
			c.detachDynamic(*(*any)(p), p)
		case opInterface:
			c.detachDynamic(*(*withMethods)(p), p)
		case opArray:
			c.detachEach(n.elem, p, n.length)
		case opSyncMap:
			c.detachSyncMap(n, p)
		case opProtobufValue:
			c.detachProtobufValue((*protobufValue)(p))
		case opReset:
			if !c.measuring {
				n.at(p).SetZero()
			}
		}
	}
}

// set points the word at p to a copy.
func (c *copier) set(p, dst unsafe.Pointer) {
	if !c.measuring {
		*(*unsafe.Pointer)(p) = dst
	}
}

func (c *copier) detachEach(n *node, p unsafe.Pointer, length int) {
	if n.idle() || c.own && n.flat {
		return
	}
	for i := 0; i < length && c.err == nil; i++ {
		c.detach(n, n.index(p, i))
	}
}

// detachDynamic detaches the interface at p, which holds v.
func (c *copier) detachDynamic(v any, p unsafe.Pointer) {
	if size, ok := scalarSize(v); ok {
		c.count(size)
		return
	}
	c.detach(For(reflect.TypeOf(v)).nested, unsafe.Pointer(&(*interfaceWords)(p).data))
}

// scalarSize knows the commonest values in an interface that need no copy, without their plans.
func scalarSize(v any) (size int, ok bool) {
	switch v := v.(type) {
	case nil:
		return 0, true
	case string:
		return int(unsafe.Sizeof(v)) + len(v), true
	case float64:
		return int(unsafe.Sizeof(v)), true
	case bool:
		return int(unsafe.Sizeof(v)), true
	}
	return 0, false
}

func (c *copier) copyBox(n *node, box unsafe.Pointer) unsafe.Pointer {
	switch {
	case n.flat: // a box never changes, so it can be shared
		if !c.own && c.count(n.size) {
			c.detach(n, box)
		}
		return box
	case n.op == opSlice || c.keyDepth > 0:
		return c.copyBoxNow(n, box)
	default:
		return c.copyVariable(n, box)
	}
}

func (c *copier) copyVariable(n *node, src unsafe.Pointer) unsafe.Pointer {
	original := origin{src, n, 1}
	if dst := c.copyOf(original); dst != nil {
		return dst
	}
	if !c.count(n.size) {
		return nil
	}
	dst := src
	if !c.measuring {
		dst = n.clone(src)
	}
	c.finish(original, dst)
	return dst
}

// copyBoxNow copies a box without making it a level: that of a slice, which is a level itself,
// or one in a key, which must have its final value before it is hashed.
func (c *copier) copyBoxNow(n *node, box unsafe.Pointer) unsafe.Pointer {
	if c.keyDepth > MaxDepth {
		c.err = ErrTooDeep
	}
	if !c.count(n.size) {
		return nil
	}
	if !c.measuring {
		box = n.clone(box)
	}
	if n.op == opSlice {
		c.detach(n, box)
	} else {
		c.detachKey(n, box)
	}
	return box
}

func (c *copier) copySlice(n *node, src unsafe.Pointer, length int) unsafe.Pointer {
	if length == 0 || n.elem.size == 0 {
		return unsafe.Pointer(&nothing)
	}
	original := origin{src, n.elem, length}
	if dst := c.copyOf(original); dst != nil {
		return dst
	}
	if !c.count(length * n.elem.size) {
		return nil
	}
	dst := src
	if !c.measuring {
		dst = n.cloneElements(src, length)
	}
	c.finish(original, dst)
	return dst
}

// finish sees to it that dst, newly allocated for o, gets filled: at once, or if the value is a
// graph, after all that is nearer to the top.
func (c *copier) finish(o origin, dst unsafe.Pointer) {
	if c.tracking {
		c.track(o, dst)
		return
	}
	c.level++
	c.fill(o, dst)
	c.level--
}

func (c *copier) fill(o origin, dst unsafe.Pointer) {
	switch {
	case c.level > MaxDepth && !o.flat():
		c.err = ErrTooDeep
	case o.length == wholeMap:
		c.fillMap(o.node, dst, o.address)
	case o.length == 1:
		c.detach(o.node, dst)
	default:
		c.detachEach(o.node, dst, o.length)
	}
}
