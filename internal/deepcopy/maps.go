package deepcopy

import (
	"maps"
	"reflect"
	"sync"
	"unsafe"
)

// mapOverhead is what a map counts for beside its keys and elements.
const mapOverhead = 48

// copyMap rebuilds a map, since a clone would inherit the room of every entry ever deleted from it.
// A rebuilt map has had none, and cloning it spares hashing its keys again.
func (c *copier) copyMap(n *node, src unsafe.Pointer) unsafe.Pointer {
	original := origin{src, n, wholeMap}
	if dst := c.copyOf(original); dst != nil {
		return dst
	}
	length := n.mapValue(src).Len()
	if !c.count(mapOverhead + length*(n.key.size+n.elem.size)) {
		return nil
	}
	dst := src
	switch {
	case c.clones(n):
		dst = n.native.clone(src)
	case !c.measuring:
		dst = reflect.MakeMapWithSize(n.typ, length).UnsafePointer()
	}
	c.finish(original, dst)
	return dst
}

// clones reports whether a map's copy starts as a clone, which pays if most elements stay as they are.
func (c *copier) clones(n *node) bool {
	return c.own && n.native != nil && (n.elem.flat || n.elem.op == opAny)
}

func (n *node) mapValue(m unsafe.Pointer) reflect.Value {
	return reflect.ValueOf(pack(n.typeWord, m))
}

// fillMap puts copies of src's entries into dst.
func (c *copier) fillMap(n *node, dst, src unsafe.Pointer) {
	switch {
	case n.native == nil:
		c.fillReflected(n, dst, src)
	case !c.clones(n) || !n.elem.flat:
		*c = n.native.fill(*c, n, dst, src)
	}
}

// A nativeMap handles a common type of map without reflection.
type nativeMap interface {
	clone(src unsafe.Pointer) unsafe.Pointer
	// fill takes and returns the copier, since a pointer to it would escape to the heap.
	fill(c copier, n *node, dst, src unsafe.Pointer) copier
}

// nativeMaps goes by the types of key and element, so it serves declared types such as http.Header too.
var nativeMaps = map[[2]reflect.Type]nativeMap{
	typesOf[string, string]():   mapOf[string, string]{},
	typesOf[string, []string](): mapOf[string, []string]{},
	typesOf[string, any]():      mapOf[string, any]{},
	typesOf[string, bool]():     mapOf[string, bool]{},
	typesOf[string, int]():      mapOf[string, int]{},
	typesOf[string, int64]():    mapOf[string, int64]{},
	typesOf[string, float64]():  mapOf[string, float64]{},
}

func typesOf[K, E any]() [2]reflect.Type {
	return [2]reflect.Type{reflect.TypeFor[K](), reflect.TypeFor[E]()}
}

type mapOf[K comparable, E any] struct{}

func (mapOf[K, E]) at(m unsafe.Pointer) map[K]E { return *(*map[K]E)(unsafe.Pointer(&m)) }

func (m mapOf[K, E]) clone(src unsafe.Pointer) unsafe.Pointer {
	return unpack(maps.Clone(m.at(src))).data
}

func (m mapOf[K, E]) fill(c copier, n *node, dst, src unsafe.Pointer) copier {
	to, cloned := m.at(dst), c.clones(n)
	var key K
	var elem E
	for key, elem = range m.at(src) {
		size, scalar := 0, false
		if n.elem.op == opAny {
			size, scalar = scalarSize(*(*any)(unsafe.Pointer(&elem)))
		}
		if !c.count(size + textSize(n.key.strings, unsafe.Pointer(&key))) {
			break
		}
		if !scalar {
			c.detach(n.elem, unsafe.Pointer(&elem))
		}
		if !c.measuring && (!scalar || !cloned) {
			to[key] = elem
		}
	}
	return c
}

func (c *copier) detachKey(n *node, p unsafe.Pointer) {
	c.keyDepth++
	c.detach(n, p)
	c.keyDepth--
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
