package wire

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/mq/mq/internal/deepcopy"
)

// A structInfo lists the fields of a struct, with those of embedded structs among them.
type structInfo struct {
	fields   []*field
	hidden   []*field          // cannot be written, so they must be empty
	readOnly []*field          // embedded structs and oneofs, which the bare libraries may write as one field
	byAlias  map[string]*field // by the names that a peer with the bare library would use

	always       []choice // all the fields, unless some values are written without one
	embeddedSize int      // the memory of the structs that are embedded by pointer
	namesLock    bool     // encoding/json would write a lock as a field
}

type field struct {
	name    string // on the wire
	key     []byte // the name, as the library writes it
	aliases []string
	path    string // in errors
	index   []int
	slot    int // its position among the fields and the read-only ones
	typ     reflect.Type
	info    *typeInfo

	tagged    bool
	omitEmpty bool
	omitZero  bool
	quoted    bool         // by JSON's ",string"
	irregular bool         // encoding/json would treat it differently
	indirect  bool         // behind an embedded pointer
	live      []int        // the index of an embedded pointer to a live object that holds it, if any
	oneof     reflect.Type // the protobuf wrapper that holds it, if any
	flaw      error        // why a value in it would not survive
}

var (
	errUnexported = errors.New("an unexported field is set and would be lost: " +
		`export it, tag it json:"-", or give its struct a marshaler`)
	errShadowed = errors.New("the field is set and would be lost, since another has its name: " +
		"rename one with a tag")
	errUnsettable = errors.New("the field is behind an embedded pointer to an unexported type, " +
		"which a decoder cannot set: export the type or embed it by value")
)

// fieldsOf also reports whether encoding/json would treat some field differently.
func (f *format) fieldsOf(t reflect.Type) (s structInfo, irregular bool) {
	s.byAlias = map[string]*field{}
	candidates := f.collect(&s, field{}, []reflect.Type{t})
	for _, c := range candidates {
		if slices.ContainsFunc(candidates, c.yieldsTo) {
			s.hide(c, errShadowed)
			continue
		}
		irregular = irregular || s.folded(c.name) != nil // of two in different letter case, it would pick one
		c.key, _ = f.marshal(c.name)
		s.fields, s.always = append(s.fields, c), append(s.always, choice{field: c})
	}
	if slices.ContainsFunc(s.fields, func(c *field) bool { return c.omitEmpty || c.omitZero || c.indirect || c.oneof != nil }) {
		s.always = nil
	}
	for i, c := range slices.Concat(s.fields, s.readOnly) {
		c.slot = i
		for _, alias := range c.aliases {
			s.byAlias[alias] = c
		}
	}
	return s, irregular || s.namesLock || slices.ContainsFunc(slices.Concat(s.fields, s.hidden), func(c *field) bool { return c.irregular })
}

func (s *structInfo) hide(f *field, flaw error) {
	f.flaw = flaw
	s.hidden = append(s.hidden, f)
}

// collect returns the fields of the last struct in chain, which is embedded through the others as
// parent. It adds those that are never written to s.
func (f *format) collect(s *structInfo, parent field, chain []reflect.Type) (found []*field) {
	t := chain[len(chain)-1]
	for sf := range t.Fields() {
		c := &field{
			name: sf.Name, path: parent.path + "." + sf.Name, index: slices.Concat(parent.index, sf.Index),
			typ: sf.Type, indirect: parent.indirect, live: parent.live, flaw: parent.flaw,
		}
		isLock := sf.Type == reflect.TypeFor[sync.Mutex]() || sf.Type == reflect.TypeFor[sync.RWMutex]()
		if !f.readTags(c, sf) || sf.Name == "_" || isBookkeeping(t, sf) {
			continue
		}
		if isLock {
			s.namesLock = s.namesLock || sf.IsExported() && (!sf.Anonymous || c.tagged)
			continue
		}
		inner := pointee(sf.Type)
		inline := sf.Anonymous && !c.tagged && inner.Kind() == reflect.Struct && !f.isOpaque(inner)
		c.irregular = c.irregular || sf.Anonymous && !inline
		switch {
		case inline && slices.Contains(chain, inner):
			s.hide(c, errShadowed)
		case inline:
			if inner != sf.Type {
				c.indirect, s.embeddedSize = true, s.embeddedSize+int(inner.Size())
				if c.live == nil && deepcopy.IsLive(sf.Type) {
					c.live = c.index
				}
				if !sf.IsExported() {
					c.flaw = errUnsettable
				}
			}
			if !f.json {
				c.aliases = []string{sf.Name}
				s.readOnly = append(s.readOnly, c)
			}
			found = append(found, f.collect(s, *c, append(slices.Clip(chain), inner))...)
		case !sf.IsExported():
			s.hide(c, errUnexported)
		default:
			found = append(found, expandProtobuf(s, t, sf, c)...)
		}
	}
	return found
}

// readTags takes c's options from its strongest tag, and its name from the strongest that gives
// one. It reports false if the field is to be left out.
func (f *format) readTags(c *field, sf reflect.StructField) bool {
	var options []string
	for _, key := range f.tags {
		tag := sf.Tag.Get(key)
		if tag == "-" {
			return false
		}
		name, rest, _ := strings.Cut(tag, ",")
		if tag != "" && options == nil {
			options = strings.Split(rest, ",")
		}
		if name != "" {
			c.name, c.tagged = name, true
			if key != f.tags[0] {
				c.aliases = []string{sf.Name}
			}
			break
		}
	}
	for _, option := range options {
		alias, isAlias := strings.CutPrefix(option, "alias:")
		switch t := pointee(c.typ); {
		case option == "omitempty": // encoding/json never finds a struct or an array empty
			c.omitEmpty = !f.json || c.typ.Kind() != reflect.Struct && c.typ.Kind() != reflect.Array
		case option == "omitzero":
			c.omitZero = true
		case option == "string" && f.json:
			c.quoted = scalarKinds[t.Kind()] != 0 && heldBy(t, f.marshalers) == nil
			c.irregular = !c.quoted
		case isAlias && !f.json:
			c.aliases = append(c.aliases, alias)
		}
	}
	c.irregular = c.irregular || strings.ContainsFunc(c.name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.$@:/ ", r)
	})
	return true
}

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

// A match tells how well a key names a field. Of two keys for one field, the better one counts.
type match uint8

const (
	matchNone match = iota
	matchFolded
	matchAlias
	matchExact
)

// find returns the field that key names, or nil. Keys mostly come in the order of the fields, so
// the search starts at the expected slot.
func find[K string | []byte](s *structInfo, key K, expected int) (*field, match) {
	for _, part := range [2][]*field{s.fields[min(expected, len(s.fields)):], s.fields} {
		for _, f := range part {
			if f.name == string(key) {
				return f, matchExact
			}
		}
	}
	if f, ok := s.byAlias[string(key)]; ok {
		return f, matchAlias
	}
	return s.folded(string(key)), matchFolded
}

// folded returns the only field whose name is the given one in any letter case, or nil.
func (s *structInfo) folded(name string) (only *field) {
	for _, f := range s.fields {
		if strings.EqualFold(f.name, name) {
			if only != nil {
				return nil
			}
			only = f
		}
	}
	return only
}

// isEmpty reports whether the struct holds no data, as one that only signals an event.
func (s *structInfo) isEmpty() bool { return len(s.fields)+len(s.hidden) == 0 }

// get returns the field of the struct v, or the zero Value if it is behind a nil pointer or is a
// member of a oneof that holds another.
func (f *field) get(v reflect.Value) reflect.Value {
	if len(f.index) == 1 && f.oneof == nil {
		return v.Field(f.index[0])
	}
	v, err := v.FieldByIndexErr(f.index)
	if err == nil && f.oneof != nil {
		return f.getMember(v)
	}
	return v
}

// omits reports whether the field's tag leaves its value v out.
func (f *field) omits(v reflect.Value) (omit bool) {
	if omit = f.omitEmpty && isEmpty(v) || f.omitZero && v.IsZero(); omit || !f.omitZero {
		return omit
	}
	if z, ok := receiver(v).(interface{ IsZero() bool }); ok {
		callMethod(f.typ, "IsZero method", func() error { omit = z.IsZero(); return nil })
	}
	return omit
}

func failNoFieldInCommon(target *typeInfo) {
	names := make([]string, len(target.fields))
	for i, f := range target.fields {
		names[i] = f.name
	}
	failf("no field in common with %s, which takes %q", target.typ, names)
}

// isEmpty reports whether v holds no data.
func isEmpty(v reflect.Value) bool {
	if v.Kind() == reflect.Slice || v.Kind() == reflect.Map {
		return v.Len() == 0
	}
	return v.IsZero()
}
