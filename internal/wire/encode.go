package wire

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"
	"strconv"
	"sync"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/mq/mq/internal/deepcopy"
)

// An encoder walks a value beside its type, and refuses what would not survive.
//
// Its methods take a target with each value: the type that a conversion will decode it into. A nil
// target means that the value goes on the wire, where all of it is wanted. They return nil, except
// in the mode buildTree.
type encoder struct {
	walk
	mode    mode
	library *msgpack.Encoder // writes to out
	out     bytes.Buffer
	written int // a lower bound on the size of the body
	hops    int // the pointers on the path, which use stack without adding a level

	irregular     bool // encoding/json would get the value wrong
	hasMarshalers bool // which checkOnly has left for encoding/json to call
	unmeasured    int  // the length of the strings and slices among those
}

// A mode is what an encoder does with the parts of a value.
type mode int

const (
	writeMsgpack mode = iota // it gives them to the msgpack library
	checkOnly                // it finds out whether encoding/json can take the value whole
	buildTree                // it returns them in maps and slices, which encoding/json does get right
)

var encoders = sync.Pool{New: func() any {
	e := new(encoder)
	e.library = msgpack.NewEncoder(&e.out)
	return e
}}

func newEncoder() *encoder { return encoders.Get().(*encoder) }

func (e *encoder) release() {
	if e.out.Len() <= maxPooled {
		e.out.Reset()
		encoders.Put(e)
	}
}

func (e *encoder) encode(f *format, m mode, v reflect.Value, target *typeInfo) (tree any, err error) {
	e.start(f, 0, deepcopy.MaxSize, deepcopy.ErrTooBig)
	e.mode, e.written, e.hops, e.irregular, e.hasMarshalers, e.unmeasured = m, 0, 0, false, false, 0
	if !v.IsValid() {
		return e.null(), nil
	}
	err = e.run(v.Type(), func() {
		if tree = e.value(v, f.infoOf(v.Type()), target); e.out.Len() > deepcopy.MaxSize {
			must(deepcopy.ErrTooBig)
		}
	})
	return tree, err
}

// emit hands on a scalar, as the mode says.
func emit[T any](e *encoder, v T, write func(*msgpack.Encoder, T) error) any {
	switch e.mode {
	case writeMsgpack:
		must(write(e.library, v))
	case buildTree:
		return v
	}
	return nil
}

func (e *encoder) null() any { return emit(e, nil, (*msgpack.Encoder).Encode) }

func (e *encoder) value(v reflect.Value, t, target *typeInfo) any {
	e.irregular = e.irregular || t.irregular
	switch {
	case e.isNull(v, t, target):
		return e.null()
	case t.marshalers != nil:
		return e.marshaler(v, t, target)
	case t.live && target != nil:
		failLive(t.typ)
	}
	switch t.kind {
	case kindBool:
		return emit(e, v.Bool(), (*msgpack.Encoder).EncodeBool)
	case kindInt:
		return emit(e, v.Int(), (*msgpack.Encoder).EncodeInt)
	case kindUint:
		return emit(e, v.Uint(), (*msgpack.Encoder).EncodeUint)
	case kindFloat:
		return e.float(v.Float(), t.size*8, false)
	case kindString:
		return e.string(v.String())
	case kindBytes:
		if target != nil && wouldParse(t, target.inner()) {
			failf("bytes are data, and are not parsed into %s", target.inner().typ)
		}
		if e.payload(v.Len()); !t.nilable {
			v = addressable(v)
		}
		return e.bytes(v.Bytes())
	case kindTime:
		return e.time(v)
	case kindArray:
		return e.array(v, t, target.inner())
	case kindMap:
		return e.mapping(v, t, target.inner())
	case kindStruct:
		return e.structure(v, t, target.inner())
	case kindWrapper:
		return e.value(exposed(v, 0), t.elem, target)
	case kindPointer:
		if e.hops++; e.hops > 4*deepcopy.MaxDepth {
			must(errTooDeep)
		}
		e.spend(1, t.elem.size)
		tree := e.value(v.Elem(), t.elem, target.inner())
		e.hops--
		return tree
	case kindInterface:
		if target == nil || target.inner().kind == kindInterface {
			failf("a decoder cannot know what to put into the interface %s: use a concrete type", t.typ)
		}
		fallthrough
	case kindAny:
		return e.dynamic(v.Elem(), target)
	}
	failf(`a %s cannot be encoded: if it is a field, tag it json:"-"`, t.typ)
	return nil
}

// dynamic writes what an interface holds.
func (e *encoder) dynamic(v reflect.Value, target *typeInfo) any {
	if !v.IsValid() {
		return e.null()
	}
	t := e.infoOf(v.Type())
	if t.kind == kindFloat && t.marshalers == nil {
		return e.float(v.Float(), t.size*8, true)
	}
	return e.value(v, t, target)
}

func (e *encoder) isNull(v reflect.Value, t, target *typeInfo) bool {
	switch {
	case t.kind == kindWrapper:
		return t.elem.kind == kindPointer && v.Field(0).IsNil()
	case !t.nilable || !v.IsNil():
		return false
	case t.marshalers != nil: // as in the msgpack library, since RawMessage's would write nothing
		return !e.json && t.marshalers[0].kind == allKinds
	}
	// A nil slice or map is an empty one to a target that has no nil.
	return t.kind&(kindArray|kindBytes|kindMap) == 0 || target == nil || target.nilable
}

func (e *encoder) float(f float64, bits int, inInterface bool) any {
	switch size := math.Abs(f); {
	case !e.json:
	case math.IsNaN(f) || math.IsInf(f, 0):
		failf("JSON cannot hold %v", f)
	case f == math.Trunc(f) && size < 1e21 && (inInterface || size > 1<<53 || bits == 32 && size > 1<<24):
		// encoding/json would write an integer, and a large one only roughly.
		e.irregular = true
		return json.Number(strconv.FormatFloat(f, 'f', 1, 64))
	}
	if bits == 32 {
		return emit(e, float32(f), (*msgpack.Encoder).EncodeFloat32)
	}
	return emit(e, f, (*msgpack.Encoder).EncodeFloat64)
}

func (e *encoder) time(v reflect.Value) any {
	t := timeIn(v)
	if e.json {
		_, offset := t.Zone()
		e.irregular = e.irregular || offset%60 != 0 // RFC 3339 has no seconds in an offset
		if t = t.UTC(); t.Year() < 0 || t.Year() > 9999 {
			failf("JSON cannot hold the year %d", t.Year())
		}
	}
	return emit(e, t, (*msgpack.Encoder).EncodeTime)
}

// string writes what is not UTF-8 as bytes, since other languages refuse it as a string.
func (e *encoder) string(s string) any {
	if e.payload(len(s)); utf8.ValidString(s) {
		return emit(e, s, (*msgpack.Encoder).EncodeString)
	}
	if e.json {
		failf("JSON cannot hold text that is not valid UTF-8: use []byte")
	}
	return e.bytes([]byte(s))
}

func (e *encoder) bytes(b []byte) any {
	if b == nil {
		b = []byte{}
	}
	return emit(e, b, (*msgpack.Encoder).EncodeBytes)
}

// count accounts for n bytes of the body, before they are written.
func (e *encoder) count(n int) {
	if e.written += n; n > deepcopy.MaxSize || e.written > deepcopy.MaxSize {
		must(deepcopy.ErrTooBig)
	}
}

// payload accounts for n bytes that are both in memory and in the body.
func (e *encoder) payload(n int) {
	e.spend(n, 1)
	e.count(n)
}

func (e *encoder) array(v reflect.Value, t, target *typeInfo) any {
	n := v.Len()
	if e.count(n); t.nilable {
		e.spend(n, t.elem.size)
	}
	emit(e, n, (*msgpack.Encoder).EncodeArrayLen)
	tree := []any{}
	e.enter()
	for i := range n {
		e.at().index = i + 1
		if elem := e.value(v.Index(i), t.elem, target.elemTarget()); e.mode == buildTree {
			tree = append(tree, elem)
		}
	}
	if e.leave(); e.mode != buildTree {
		return nil
	}
	return tree
}

// openMap starts a map of n entries, and returns the tree to put them in, if any.
func (e *encoder) openMap(n int) (tree map[string]any) {
	e.count(n)
	if emit(e, n, (*msgpack.Encoder).EncodeMapLen); e.mode == buildTree {
		return make(map[string]any, n)
	}
	return nil
}

func (e *encoder) mapping(v reflect.Value, t, target *typeInfo) any {
	e.spend(v.Len(), t.key.size+t.elem.size)
	e.enter()
	tree := e.openMap(v.Len())
	if tree == nil && target == nil { // the commonest maps need no reflection
		switch m := v.Interface().(type) {
		case map[string]string:
			return entries(e, m, e.string)
		case map[string]any:
			return entries(e, m, func(x any) any { return e.dynamic(reflect.ValueOf(x), nil) })
		}
	}
	key, elem := reflect.New(t.key.typ).Elem(), reflect.New(t.elem.typ).Elem()
	e.at().key = key
	// To encoding/json an entry has no address, so it would miss a marshaler that needs one.
	asInJSON := e.mode == checkOnly && (t.elem.marshalers != nil || t.elem.kind&(kindStruct|kindArray) != 0)
	for entry := v.MapRange(); entry.Next(); {
		if key.SetIterKey(entry); asInJSON {
			elem = entry.Value()
		} else {
			elem.SetIterValue(entry)
		}
		name := e.key(key, t.key, target)
		if _, taken := tree[name]; taken {
			must(errDuplicateKey)
		}
		if elemTarget := target.entryTarget(key, t.key); elemTarget == nil && target != nil {
			e.null()
		} else if x := e.value(elem, t.elem, elemTarget); tree != nil {
			tree[name] = x
		}
	}
	e.leave()
	return tree
}

// entries writes the entries of the open map, and leaves it.
func entries[V any](e *encoder, m map[string]V, write func(V) any) any {
	for key, elem := range m {
		e.at().name = key
		e.string(key)
		write(elem)
	}
	e.leave()
	return nil
}

// key writes a key of a map, and returns its name in JSON.
func (e *encoder) key(v reflect.Value, t, mapTarget *typeInfo) (name string) {
	// A pointer would lose its identity. In an interface, a struct or array would come back as a map
	// or slice, which cannot be a key.
	refused := kindPointer
	if t.kind == kindAny && !v.IsNil() {
		v = v.Elem()
		t, refused = e.infoOf(v.Type()), kindPointer|kindArray|kindStruct
	}
	switch {
	case t.kind&refused != 0 && t.marshalers == nil:
		failf("a %s cannot be encoded as a key", t.typ)
	case e.json:
		name = jsonKey(v, t)
		e.string(name)
	case mapTarget != nil:
		e.value(v, t, anyInfo)
	default:
		e.value(v, t, nil)
	}
	return name
}

func (e *encoder) structure(v reflect.Value, t, target *typeInfo) any {
	e.enter()
	for _, f := range t.hidden {
		if !target.picksFields() || target.wants(f, t) {
			if held := e.get(v, f, target); held.IsValid() && !isEmpty(held) {
				must(f.flaw)
			}
		}
	}
	chosen := t.always
	if chosen == nil || target != nil {
		chosen = e.choose(make([]choice, 0, 8), v, t, target)
	}
	tree := e.openMap(len(chosen))
	for _, c := range chosen {
		f := c.field
		if e.at().field = f; target == nil {
			must(f.flaw)
		}
		if e.count(len(f.key)); e.mode == writeMsgpack {
			e.out.Write(f.key)
		}
		if x := e.value(f.get(v), f.info, c.target); tree != nil {
			tree[f.name] = f.inTree(x)
		}
	}
	e.leave()
	return tree
}

// A choice is a field that will be written, and its target.
type choice struct {
	field  *field
	target *typeInfo
}

// choose appends the fields of v that will be written, since msgpack begins with their number.
func (e *encoder) choose(chosen []choice, v reflect.Value, t, target *typeInfo) []choice {
	common := !target.picksFields() || t.isEmpty() || target.isEmpty()
	for _, f := range t.fields {
		c := choice{f, target.fieldTarget(f, t)}
		if target != nil && c.target == nil {
			continue
		}
		if common = true; t.always != nil {
			chosen = append(chosen, c)
		} else if held := e.get(v, f, target); held.IsValid() && !f.omits(held) {
			chosen = append(chosen, c)
		}
	}
	if e.at().field = nil; !common {
		failNoFieldInCommon(target)
	}
	return chosen
}

// get returns field f of v, unless a conversion would have to read a live object for it.
func (e *encoder) get(v reflect.Value, f *field, target *typeInfo) reflect.Value {
	if e.at().field = f; f.live != nil && target != nil {
		if embedded, err := v.FieldByIndexErr(f.live); err == nil && !embedded.IsNil() {
			failLive(embedded.Type())
		}
	}
	return f.get(v)
}

func (e *encoder) marshaler(v reflect.Value, t, target *typeInfo) any {
	m := &t.marshalers[0]
	if t.kind == kindBytes && v.Len() > e.room { // such as a RawMessage, which its marshaler would copy
		must(e.spent)
	}
	if e.mode == checkOnly {
		if e.hasMarshalers = true; t.kind&(textKinds|kindArray) != 0 && !e.irregular {
			// encoding/json would write all of them before the size is known. A tree stops at the limit.
			e.unmeasured += min(v.Len(), deepcopy.MaxSize+1)
			e.irregular = e.unmeasured > deepcopy.MaxSize
		}
		e.irregular = e.irregular || t.protobuf || !v.CanAddr() && !t.typ.Implements(m.iface)
		return nil
	}
	data := m.apply(v, nil)
	if m.kind == kindString && target == nil && t.isMistakable(data) {
		if binary := t.writes(kindBytes).apply(v, nil); !bytes.Equal(binary, data) {
			m, data = t.writes(kindBytes), binary
		}
	}
	if m.kind == kindString {
		if !utf8.Valid(data) {
			failf("the text of %s is not valid UTF-8", t.typ)
		}
		return e.string(string(data))
	}
	if e.payload(len(data)); m.kind == kindBytes {
		return e.bytes(data)
	}
	if err := e.validate(data, len(e.path)); err != nil {
		failf("the marshaler of %s wrote a bad value: %w", t.typ, err)
	}
	if t.protobuf && len(e.path) > 0 && string(data) == "null" {
		failf("a null %s would come back as a nil pointer", t.typ)
	}
	if e.json {
		return json.RawMessage(bytes.Clone(data))
	}
	return emit[any](e, msgpack.RawMessage(data), (*msgpack.Encoder).Encode)
}
