package deepcopy

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

// An op is what a step does to a part of a copy.
type op uint8

const (
	opNone          op = iota
	opPointer          // copy the target
	opBox              // the same, for the data word of an interface
	opSlice            // copy the elements
	opMap              // copy the entries
	opSyncMap          // the same, for a sync.Map
	opAny              // copy what an empty interface holds
	opInterface        // the same, for an interface with methods
	opArray            // visit the elements
	opProtobufValue    // copy what a protoreflect.Value holds
	opReset            // set to zero
)

// A node describes a type to the copier. It does not change once its plan is compiled.
type node struct {
	op      op
	size    int
	strings []uintptr // offsets of the strings in a value, outside arrays
	steps   []part    // all else that needs work; a node with an op is its own only step

	elem, key *node
	native    nativeMap // of a map of a common type
	cloner    cloner    // of a slice of a common type
	length    int       // of an array
	fields    []part    // of a struct
	anchors   []part    // parts of a type that points to its own kind, which pointers may lead into

	flat          bool // no step changes anything
	resets        bool // some part is an opReset
	pointerShaped bool
	anchored      bool // anchors is complete

	typ                   reflect.Type
	kind                  reflect.Kind
	typeWord, pointerWord unsafe.Pointer // of the type, and of a pointer to it
	scratch               sync.Pool      // of *mapEntry, for a map
	variables             sync.Pool      // of *Variable
}

// A part is a value inside another.
type part struct {
	offset uintptr
	node   *node
}

// A compiler makes the nodes for values inside other values.
type compiler struct {
	mu       sync.Mutex
	nodes    map[reflect.Type]*node
	unlinked []*node // references whose elem is yet to be compiled
}

var shared = compiler{nodes: map[reflect.Type]*node{}}

func compile(t reflect.Type) *Plan {
	shared.mu.Lock()
	defer shared.mu.Unlock()

	top := shared.node(t)
	shared.link()
	value := entry{node: top, size: top.size, graph: isGraph(top, map[*node]bool{}), aliased: new(atomic.Bool)}
	if top.kind == reflect.Struct || top.kind == reflect.Array {
		value.level = 1
	}
	p := &Plan{
		size:    top.size,
		strings: top.strings,
		trivial: len(top.steps) == 0,
		value:   value,
		boxed:   value,
		nested:  top,
	}
	if !top.pointerShaped {
		findAnchors(top)
		p.nested = newNode(reflect.TypeFor[unsafe.Pointer]()).does(opBox)
		p.nested.elem = top
		p.boxed = entry{node: p.nested, graph: value.graph, aliased: value.aliased}
	}
	if isLiveInInterface(t) {
		p.nested = shared.node(reflect.TypeFor[unsafe.Pointer]())
	}
	again := *p
	again.strings, again.value.own, again.boxed.own = nil, true, true
	p.again, again.again = &again, &again
	return p
}

func newNode(t reflect.Type) *node {
	return &node{
		size:          int(t.Size()),
		flat:          true,
		pointerShaped: isPointerShaped(t),
		typ:           t,
		kind:          t.Kind(),
		typeWord:      typeWord(t),
		pointerWord:   typeWord(reflect.PointerTo(t)),
	}
}

// does makes o all the work there is for n.
func (n *node) does(o op) *node {
	n.op, n.flat, n.strings, n.steps = o, false, nil, []part{{0, n}}
	return n
}

// idle reports whether a value has nothing to copy or count beyond its own bytes.
func (n *node) idle() bool { return len(n.steps) == 0 && len(n.strings) == 0 }

func (c *compiler) node(t reflect.Type) *node {
	n := c.nodes[t]
	if n == nil {
		n = c.build(t)
		c.nodes[t] = n
	}
	return n
}

// build compiles t and the types inside it, and leaves those it refers to for link. No type
// is inside itself, so build only ever meets finished nodes.
func (c *compiler) build(t reflect.Type) *node {
	n := newNode(t)
	if n.size == 0 || IsLive(t) {
		return n
	}
	if isProtobufValue(t) {
		return n.does(opProtobufValue)
	}
	switch t.Kind() {
	case reflect.String:
		n.strings = []uintptr{0}
	case reflect.Pointer:
		if t.Elem().Size() > 0 {
			c.unlinked = append(c.unlinked, n.does(opPointer))
		}
	case reflect.Slice:
		c.unlinked = append(c.unlinked, n.does(opSlice))
	case reflect.Map:
		c.unlinked = append(c.unlinked, n.does(opMap))
	case reflect.Interface:
		if t.NumMethod() == 0 {
			return n.does(opAny)
		}
		n.does(opInterface)
	case reflect.Array:
		n.elem, n.length = c.node(t.Elem()), t.Len()
		if !n.elem.idle() {
			n.does(opArray)
		}
		n.flat, n.resets = n.elem.flat, n.elem.resets
	case reflect.Struct:
		c.buildStruct(n)
	}
	return n
}

func (c *compiler) buildStruct(n *node) {
	for f := range n.typ.Fields() {
		if f.Type.Size() == 0 {
			continue
		}
		if startsAfresh(n.typ, f) {
			reset := newNode(f.Type).does(opReset)
			reset.resets = true
			n.addField(f.Offset, reset)
		} else {
			n.addField(f.Offset, c.node(fieldType(n.typ, f)))
		}
	}
	// What is copied first can be pointed into by what comes later.
	slices.SortStableFunc(n.steps, func(a, b part) int { return cmp.Compare(b.node.span(), a.node.span()) })
	if n.typ == reflect.TypeFor[sync.Map]() {
		n.does(opSyncMap).elem = c.node(reflect.TypeFor[any]())
	}
}

func (n *node) addField(offset uintptr, field *node) {
	n.fields = append(n.fields, part{offset, field})
	for _, s := range field.strings {
		n.strings = append(n.strings, offset+s)
	}
	n.steps = appendShifted(n.steps, field.steps, offset)
	n.flat = n.flat && field.flat
	n.resets = n.resets || field.resets
}

// span is the most bytes that n's step can copy in one piece.
func (n *node) span() uintptr {
	if n.op == opPointer {
		return n.typ.Elem().Size()
	}
	return math.MaxInt
}

func appendShifted(to, parts []part, offset uintptr) []part {
	for _, p := range parts {
		to = append(to, part{offset + p.offset, p.node})
	}
	return to
}

// link compiles what the new references refer to, and so on.
func (c *compiler) link() {
	var linked []*node
	for len(c.unlinked) > 0 {
		n := c.unlinked[0]
		c.unlinked, linked = c.unlinked[1:], append(linked, n)
		n.elem = c.node(n.typ.Elem())
		switch n.op {
		case opMap:
			n.key = c.node(n.typ.Key())
			n.native = nativeMaps[[2]reflect.Type{n.key.typ, n.elem.typ}]
		case opSlice:
			n.cloner = cloners[n.elem.typ]
		}
	}
	for _, n := range linked {
		findAnchors(n.elem)
	}
}

// isGraph reports whether values of n's type need their references tracked: they could have
// cycles, or keys that mean something only by what else points to them. Finished maps the nodes
// met so far to whether their visit has ended.
func isGraph(n *node, finished map[*node]bool) bool {
	if done, met := finished[n]; met {
		return !done
	}
	finished[n] = false
	for _, s := range n.steps {
		step := s.node
		if step.op == opAny || step.op == opInterface || step.op == opProtobufValue || step.key != nil && !step.key.flat {
			return true
		}
		if step.elem != nil && isGraph(step.elem, finished) {
			return true
		}
	}
	finished[n] = true
	return false
}

func findAnchors(n *node) {
	if n.anchored {
		return
	}
	n.anchored = true
	if n.kind == reflect.Struct && pointsTo(n, n, map[*node]bool{}) {
		n.anchors = []part{{0, n}}
	}
	for _, f := range n.fields {
		findAnchors(f.node)
		n.anchors = appendShifted(n.anchors, f.node.anchors, f.offset)
	}
	if n.op == opArray {
		findAnchors(n.elem)
		for i := 0; i < n.length && len(n.elem.anchors) > 0; i++ {
			n.anchors = appendShifted(n.anchors, n.elem.anchors, uintptr(i*n.elem.size))
		}
	}
}

// pointsTo reports whether n's type leads to a pointer to target's.
func pointsTo(n, target *node, met map[*node]bool) bool {
	if n == nil || met[n] {
		return false
	}
	met[n] = true
	return slices.ContainsFunc(n.steps, func(s part) bool {
		step := s.node
		return step.op == opPointer && step.elem == target ||
			pointsTo(step.elem, target, met) || pointsTo(step.key, target, met)
	})
}
