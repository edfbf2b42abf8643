package wire

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/mq/mq/internal/deepcopy"
)

const (
	// cycleDepth is the number of references on a path from which they are recorded to find cycles.
	cycleDepth = 64
	// maxPooled is the size of the largest buffer that is kept for the next value.
	maxPooled = 1 << 20
)

var errCycle = errors.New("the value contains itself, and a cycle cannot be encoded")

type encoder struct {
	*format
	budget
	w        writer
	out      *buffer                // of w
	hops     int                    // references on the path
	visiting map[reference]struct{} // those past cycleDepth
	chosen   []choice               // a stack of the fields to write, for each open struct
}

// A reference identifies what a pointer, slice or map leads to.
type reference struct {
	typ     reflect.Type
	address uintptr
	length  int
}

func (f *format) encoder() *encoder {
	e, ok := f.encoders.Get().(*encoder)
	if !ok {
		w := f.newWriter()
		e = &encoder{format: f, w: w, out: w.output()}
	}
	e.budget, e.hops, e.visiting, e.chosen = budget{room: deepcopy.MaxSize, spent: deepcopy.ErrTooBig}, 0, nil, e.chosen[:0]
	return e
}

func (e *encoder) release() {
	if len(e.out.buf) <= maxPooled {
		e.out.buf = e.out.buf[:0]
		e.encoders.Put(e)
	}
}

// finish returns the encoding, which is valid until release.
func (e *encoder) finish() ([]byte, error) {
	data := e.w.result()
	if len(data) > deepcopy.MaxSize {
		return nil, deepcopy.ErrTooBig
	}
	return data, nil
}

// dynamic writes what an interface holds. The commonest types need no plan.
func (e *encoder) dynamic(x any, target *plan) error {
	switch x := x.(type) {
	case nil:
		e.w.null()
	case bool:
		e.w.bool(x)
	case int:
		e.w.int(int64(x))
	case int64:
		e.w.int(x)
	case float64:
		return e.w.float(x, 64)
	case string:
		return e.string(x)
	default:
		v := reflect.ValueOf(x)
		return e.value(v, e.planOf(v.Type()), target)
	}
	return nil
}

func (e *encoder) value(v reflect.Value, p, target *plan) error {
	// The library writes a nil slice or map as nil without asking its marshaler, and RawMessage's
	// would write nothing.
	if p.marshal != 0 && (p.marshal != viaNative || e.textual || !p.nilable() || !v.IsNil()) {
		return e.marshaler(v, p)
	}
	switch p.shape {
	case shapeBool:
		e.w.bool(v.Bool())
	case shapeInt:
		e.w.int(v.Int())
	case shapeUint:
		e.w.uint(v.Uint())
	case shapeFloat:
		return e.w.float(v.Float(), p.size*8)
	case shapeString:
		return e.string(v.String())
	case shapeDecimal:
		return e.decimal(v.String())
	case shapeTime:
		return e.w.time(timeOf(v))
	case shapeByteArray:
		return e.bytes(addressable(v).Bytes())
	case shapeArray:
		return e.array(v, p, target.inner())
	case shapeStruct:
		return e.structure(v, p, target.inner())
	case shapeWrapper:
		return e.value(v.Field(0), p.elem, target)
	default:
		return e.nilable(v, p, target)
	}
	return nil
}

// nilable writes the shapes that may be nil, and refuses those that may be nothing else.
func (e *encoder) nilable(v reflect.Value, p, target *plan) error {
	// A nil slice or map is an empty one to a target that has no nil.
	emptied := p.shape != shapePointer && p.elem != nil && target != nil && !target.nilable()
	if p.nilable() && v.IsNil() && !emptied {
		e.w.null()
		return nil
	}
	if p.handle && target != nil {
		return errLive(p.typ)
	}
	target = target.inner()
	switch p.shape {
	case shapeUnsupported:
		return fmt.Errorf(`a %s cannot be encoded: if it is a field, tag it json:"-"`, p.typ)
	case shapeInterface:
		if target == nil || target.shape == shapeInterface {
			return fmt.Errorf("a decoder cannot know what to put into the interface %s: use a concrete type", p.typ)
		}
		return e.dynamic(v.Interface(), target)
	case shapeAny:
		return e.dynamic(v.Interface(), target)
	case shapeBytes:
		if target != nil && wouldParse(p, target) {
			return fmt.Errorf("bytes are data, and are not parsed into %s", target.typ)
		}
		return e.bytes(v.Bytes())
	}
	return e.follow(v, p, target)
}

// follow writes what a pointer, slice or map leads to.
func (e *encoder) follow(v reflect.Value, p, target *plan) (err error) {
	if e.hops++; e.hops > maxHops {
		return deepcopy.ErrTooDeep
	}
	if e.hops > cycleDepth {
		ref, err := e.visit(v)
		if err != nil {
			return err
		}
		defer delete(e.visiting, ref)
	}
	switch p.shape {
	case shapeMap:
		err = e.mapping(v, p, target)
	case shapeSlice:
		if err = e.spend(v.Len(), p.elem.size); err == nil {
			err = e.array(v, p, target)
		}
	default:
		if err = e.spend(1, p.elem.size); err == nil {
			err = e.value(v.Elem(), p.elem, target)
		}
	}
	e.hops--
	return err
}

func (e *encoder) visit(v reflect.Value) (reference, error) {
	ref := reference{typ: v.Type(), address: v.Pointer()}
	if v.Kind() == reflect.Slice {
		ref.length = v.Len()
	}
	if _, ok := e.visiting[ref]; ok {
		return ref, errCycle
	}
	if e.visiting == nil {
		e.visiting = map[reference]struct{}{}
	}
	e.visiting[ref] = struct{}{}
	return ref, nil
}

// open starts an array or map, which the caller ends with close.
func (e *encoder) open(kind tokenKind, n int) error {
	if len(e.out.buf)+n > deepcopy.MaxSize {
		return deepcopy.ErrTooBig
	}
	e.w.open(kind, n)
	return e.enter()
}

func (e *encoder) close(kind tokenKind) {
	e.w.close(kind)
	e.leave()
}

func (e *encoder) array(v reflect.Value, p, target *plan) error {
	n, elemTarget := v.Len(), target.elemTarget()
	if err := e.open(tokenArray, n); err != nil {
		return err
	}
	for i := range n {
		if err := e.value(v.Index(i), p.elem, elemTarget); err != nil {
			return atIndex(err, i)
		}
	}
	e.close(tokenArray)
	return nil
}

func (e *encoder) string(s string) error {
	if err := e.spend(len(s), 1); err != nil {
		return err
	}
	return e.w.string(s)
}

func (e *encoder) bytes(b []byte) error {
	if err := e.spend(len(b), 1); err != nil {
		return err
	}
	e.w.bytes(b)
	return nil
}

func (e *encoder) marshaler(v reflect.Value, p *plan) error {
	data, err := e.callMarshaler(v, p.marshal)
	switch {
	case err != nil:
		return err
	case p.marshal == viaText:
		return e.string(string(data))
	case p.marshal == viaBinary:
		return e.bytes(data)
	case e.depth > 0 && string(data) == "null" && isProtobuf(p.typ):
		return fmt.Errorf("a null %s would come back as a nil pointer", p.typ)
	}
	if err := e.spend(len(data), 1); err != nil {
		return err
	}
	if err := e.check(data, e.depth); err != nil {
		return fmt.Errorf("the marshaler of %s wrote a bad value: %w", p.typ, err)
	}
	e.w.raw(data)
	return nil
}

// timeOf returns the time in v, whose type is time.Time or is defined as it.
func timeOf(v reflect.Value) time.Time {
	if v.Type() != timeType {
		v = v.Convert(timeType)
	}
	t, _ := reflect.TypeAssert[time.Time](v)
	return t
}
