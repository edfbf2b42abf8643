package deepcopy

import (
	"maps"
	"reflect"
	"sync"
	"unsafe"
)

// mapOverhead is what a map counts for beside its keys and elements.
const mapOverhead = 48

// copyMap rebuilds a map. A clone would inherit the room of every entry ever deleted from it.
func (c *copier) copyMap(n *node, src unsafe.Pointer) unsafe.Pointer {
	original := origin{src, n, wholeMap}
	if dst := c.copyOf(original); dst != nil {
		return dst
	}
	length := n.mapValue(src).Len()
	if !c.count(mapOverhead + length*(n.key.size+n.elem.size)) {
		return nil
	}
	if n.key.kind == reflect.String && n.elem.kind == reflect.String && !c.tracking {
		return c.copyTextMap(src)
	}
	dst := src
	if !c.measuring {
		dst = reflect.MakeMapWithSize(n.typ, length).UnsafePointer()
	}
	c.finish(original, dst)
	return dst
}

// copyTextMap clones the commonest map's table as it is, which spares hashing its keys again.
func (c *copier) copyTextMap(src unsafe.Pointer) unsafe.Pointer {
	m := *(*map[string]string)(unsafe.Pointer(&src))
	text := 0
	for key, elem := range m {
		text += len(key) + len(elem)
	}
	if !c.count(text) || c.measuring {
		return src
	}
	return reflect.ValueOf(maps.Clone(m)).UnsafePointer()
}

func (n *node) mapValue(m unsafe.Pointer) reflect.Value {
	return reflect.ValueOf(pack(n.typeWord, m))
}

func (c *copier) detachKey(n *node, p unsafe.Pointer) {
	c.keyDepth++
	c.detach(n, p)
	c.keyDepth--
}

// fillMap puts copies of src's entries into dst. The common kinds of map go without reflection,
// as a map type that hashes and stores its entries in the same way.
func (c *copier) fillMap(n *node, dst, src unsafe.Pointer) {
	switch n.key.kind {
	case reflect.String:
		fillKeyedBy[string](c, n, dst, src)
	case reflect.Int:
		fillKeyedBy[int](c, n, dst, src)
	case reflect.Int64, reflect.Uint64:
		fillKeyedBy[int64](c, n, dst, src)
	default:
		c.fillReflected(n, dst, src)
	}
}

func fillKeyedBy[K comparable](c *copier, n *node, dst, src unsafe.Pointer) {
	switch elem := n.elem; {
	case elem.kind == reflect.String:
		fillAs[K, string](c, n, dst, src)
	case elem.op == opAny:
		fillAs[K, any](c, n, dst, src)
	case elem.op == opSlice:
		fillAs[K, sliceWords](c, n, dst, src)
	case elem.op == opPointer, elem.op == opMap:
		fillAs[K, unsafe.Pointer](c, n, dst, src)
	case elem.pointerFree && elem.size == 8 && elem.typ.Align() == 8:
		fillAs[K, uint64](c, n, dst, src)
	case elem.kind == reflect.Bool:
		fillAs[K, bool](c, n, dst, src)
	default:
		c.fillReflected(n, dst, src)
	}
}

func fillAs[K comparable, E any](c *copier, n *node, dst, src unsafe.Pointer) {
	to, from := *(*map[K]E)(unsafe.Pointer(&dst)), *(*map[K]E)(unsafe.Pointer(&src))
	var key K
	var elem E
	for key, elem = range from {
		if !c.count(textSize(n.key.strings, unsafe.Pointer(&key))) {
			return
		}
		c.detach(n.elem, unsafe.Pointer(&elem))
		if !c.measuring {
			to[key] = elem
		}
	}
}

// A mapEntry is a pair of variables in which an entry is detached on its way between maps.
type mapEntry struct{ key, elem reflect.Value }

func (c *copier) fillReflected(n *node, dst, src unsafe.Pointer) {
	e, ok := n.scratch.Get().(*mapEntry)
	if !ok {
		e = &mapEntry{reflect.New(n.key.typ).Elem(), reflect.New(n.elem.typ).Elem()}
	}
	to := n.mapValue(dst)
	for from := n.mapValue(src).MapRange(); c.err == nil && from.Next(); {
		e.key.SetIterKey(from)
		e.elem.SetIterValue(from)
		c.detachKey(n.key, unsafe.Pointer(e.key.UnsafeAddr()))
		c.detach(n.elem, unsafe.Pointer(e.elem.UnsafeAddr()))
		if c.err == nil && !c.measuring {
			to.SetMapIndex(e.key, e.elem)
		}
	}
	e.key.SetZero()
	e.elem.SetZero()
	n.scratch.Put(e)
}

// detachSyncMap rebuilds the sync.Map at p, whose insides depend on its keys' addresses.
func (c *copier) detachSyncMap(n *node, p unsafe.Pointer) {
	var from, to sync.Map
	move[sync.Map](unsafe.Pointer(&from), p)
	var key, elem any
	for key, elem = range from.Range {
		c.count(2 * n.elem.size)
		c.detachKey(n.elem, unsafe.Pointer(&key))
		c.detach(n.elem, unsafe.Pointer(&elem))
		if c.err != nil {
			return
		}
		if !c.measuring {
			to.Store(key, elem)
		}
	}
	if !c.measuring {
		move[sync.Map](p, unsafe.Pointer(&to))
	}
}
