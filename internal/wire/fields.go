package wire

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/mq/mq/internal/deepcopy"
)

// A structure lists the fields of a struct, with those of embedded structs among them.
type structure struct {
	fields []*field
	byName map[string]*field
	hidden []*field // cannot be written, so must be empty
	always []choice // all the fields, unless one is optional
}

type field struct {
	name   string // on the wire
	key    []byte // the name, encoded
	goName string
	index  []int
	slot   int // in structure.fields
	typ    reflect.Type
	plan   *plan

	plain     bool // directly in its struct, and written as its type is
	tagged    bool
	omitEmpty bool
	omitZero  bool
	quoted    bool         // JSON's ",string"
	indirect  bool         // reached through an embedded pointer
	live      []int        // the index of an embedded pointer to a live object that holds the field, if any
	oneof     reflect.Type // the protobuf wrapper that holds the field, if any
	flaw      error        // why a value in the field would not survive
}

var (
	errUnexported = errors.New("an unexported field is set and would be lost: " +
		`export it, tag it json:"-", or give its struct a marshaler`)
	errShadowed = errors.New("the field is set and would be lost, since another has its name: " +
		"rename one with a tag")
	errSealed = errors.New("the field is behind an embedded pointer to an unexported type, " +
		"which a decoder cannot set: export the type or embed it by value")
)

var lockTypes = []reflect.Type{reflect.TypeFor[sync.Mutex](), reflect.TypeFor[sync.RWMutex]()}

func (f *format) structureOf(t reflect.Type) structure {
	s := structure{byName: map[string]*field{}}
	candidates := f.collect(&s, field{}, []reflect.Type{t})
	for _, c := range candidates {
		if slices.ContainsFunc(candidates, c.yieldsTo) {
			s.hide(c, errShadowed)
			continue
		}
		w := f.newWriter()
		if err := w.key(c.name); err != nil {
			s.hide(c, err)
			continue
		}
		c.key, c.slot = w.result(), len(s.fields)
		c.plain = len(c.index) == 1 && !c.quoted && c.oneof == nil && c.flaw == nil
		s.fields = append(s.fields, c)
		s.byName[c.name] = c
		s.always = append(s.always, choice{field: c})
	}
	if slices.ContainsFunc(s.fields, (*field).optional) {
		s.always = nil
	}
	return s
}

func (s *structure) hide(f *field, flaw error) {
	f.flaw = flaw
	s.hidden = append(s.hidden, f)
}

// collect returns the fields of the last struct in chain, which is embedded through the others as
// parent. It adds those that can never be written to s.hidden.
func (f *format) collect(s *structure, parent field, chain []reflect.Type) (found []*field) {
	t := chain[len(chain)-1]
	for sf := range t.Fields() {
		c := &field{
			name: sf.Name, goName: parent.goName + sf.Name, typ: sf.Type,
			index: slices.Concat(parent.index, sf.Index), indirect: parent.indirect, live: parent.live, flaw: parent.flaw,
		}
		if !f.readTags(c, sf.Tag) || sf.Name == "_" || slices.Contains(lockTypes, sf.Type) || isBookkeeping(t, sf) {
			continue
		}
		inner := pointee(sf.Type)
		inline := sf.Anonymous && !c.tagged && inner.Kind() == reflect.Struct && !f.opaque(inner)
		switch {
		case inline && slices.Contains(chain, inner):
			s.hide(c, errShadowed)
		case inline:
			c.goName += "."
			if inner != sf.Type {
				c.indirect = true
				if c.live == nil && deepcopy.IsHandle(sf.Type) {
					c.live = c.index
				}
				if !sf.IsExported() {
					c.flaw = errSealed
				}
			}
			found = append(found, f.collect(s, *c, append(slices.Clip(chain), inner))...)
		case !sf.IsExported():
			s.hide(c, errUnexported)
		default:
			found = append(found, expandProtobuf(t, sf, c)...)
		}
	}
	return found
}

// readTags takes c's options from its strongest tag, and its name from the strongest that gives
// one. It reports false if the field is to be left out.
func (f *format) readTags(c *field, tags reflect.StructTag) bool {
	optionsRead := false
	for _, key := range f.tags {
		tag := tags.Get(key)
		if tag == "-" {
			return false
		}
		name, rest, _ := strings.Cut(tag, ",")
		if tag != "" && !optionsRead {
			optionsRead = true
			options := strings.Split(rest, ",")
			empty := slices.Contains(options, "omitempty")
			// Unlike encoding/json, msgpack's omitempty leaves out zero structs and arrays too.
			c.omitEmpty = empty && (!f.textual || c.typ.Kind() != reflect.Struct && c.typ.Kind() != reflect.Array)
			c.omitZero = slices.Contains(options, "omitzero")
			c.quoted = f.textual && slices.Contains(options, "string") && f.quotable(pointee(c.typ))
		}
		if name != "" {
			c.name, c.tagged = name, true
			break
		}
	}
	return true
}

func (f *format) quotable(t reflect.Type) bool {
	s := f.shapeOf(t)
	return shapeBool <= s && s <= shapeString && !f.opaque(t)
}

// refuseLive returns an error if reading the field of v, for a conversion, would read a live object.
func (f *field) refuseLive(v reflect.Value) error {
	if f.live == nil {
		return nil
	}
	if embedded, err := v.FieldByIndexErr(f.live); err == nil && !embedded.IsNil() {
		return inField(errLive(embedded.Type()), f)
	}
	return nil
}

func errLive(t reflect.Type) error {
	return fmt.Errorf("a %s is a live object, which a conversion must not read", t)
}

// optional reports whether some values of the struct are written without the field.
func (f *field) optional() bool { return f.omitEmpty || f.omitZero || f.indirect || f.oneof != nil }

// yieldsTo reports whether other keeps f off the wire, by the rules of encoding/json: the
// shallower field wins, then the tagged one, and a tie has no winner.
func (f *field) yieldsTo(other *field) bool {
	if other == f || other.name != f.name {
		return false
	}
	if len(other.index) != len(f.index) {
		return len(other.index) < len(f.index)
	}
	return other.tagged || !f.tagged
}

// find returns the field with the given name, else the only one that differs in letter case alone.
func (s *structure) find(name string) *field {
	if f, ok := s.byName[name]; ok {
		return f
	}
	var match *field
	for _, f := range s.fields {
		if strings.EqualFold(f.name, name) {
			if match != nil {
				return nil
			}
			match = f
		}
	}
	return match
}

// get returns the field of the struct v, or the zero Value if it is behind a nil pointer or is a
// member of a oneof that holds another.
func (f *field) get(v reflect.Value) reflect.Value {
	if f.plain {
		return v.Field(f.index[0])
	}
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() {
				return reflect.Value{}
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	if f.oneof != nil {
		return f.getMember(v)
	}
	return v
}

// place returns the field of the struct v to decode into, and allocates what leads to it.
func (f *field) place(v reflect.Value, b *budget) (reflect.Value, error) {
	if f.flaw != nil {
		return reflect.Value{}, f.flaw
	}
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() {
				if err := b.spend(1, int(v.Type().Elem().Size())); err != nil {
					return reflect.Value{}, err
				}
				v.Set(reflect.New(v.Type().Elem()))
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	if f.oneof != nil {
		return f.placeMember(v)
	}
	return v, nil
}

// clear undoes the decoding of the field of the struct v.
func (f *field) clear(v reflect.Value) {
	if f.get(v).IsValid() {
		v.FieldByIndex(f.index).SetZero()
	}
}

// isEmpty reports whether v holds no data.
func isEmpty(v reflect.Value) bool {
	if v.Kind() == reflect.Slice || v.Kind() == reflect.Map {
		return v.Len() == 0
	}
	return v.IsZero()
}

// omits reports whether the field's tag leaves its value v out.
func (f *field) omits(v reflect.Value) (omit bool, err error) {
	if !f.omitEmpty && !f.omitZero {
		return false, nil
	}
	if f.omitEmpty && isEmpty(v) || f.omitZero && v.IsZero() {
		return true, nil
	}
	if !f.omitZero {
		return false, nil
	}
	if v.Kind() != reflect.Pointer && v.Kind() != reflect.Interface {
		v = addressable(v).Addr()
	}
	if z, ok := reflect.TypeAssert[interface{ IsZero() bool }](v); ok {
		err = guarded(f.typ, "IsZero method", func() error { omit = z.IsZero(); return nil })
	}
	return omit, err
}
