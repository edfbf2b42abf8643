package wire

import (
	"reflect"
	"strings"
)

// Generated protobuf messages are recognised by reflection, so that users who have none do not
// depend on their runtime.

func isProtobuf(t reflect.Type) bool {
	_, ok := reflect.PointerTo(t).MethodByName("ProtoReflect")
	return ok
}

// isBookkeeping reports whether sf is a field that the protobuf runtime keeps in the message t.
func isBookkeeping(t reflect.Type, sf reflect.StructField) bool {
	return (sf.Name == "state" || sf.Name == "sizeCache" || sf.Name == "unknownFields") && isProtobuf(t)
}

// expandProtobuf returns c, the field sf of t; or, if that is a oneof, a field for each member.
func expandProtobuf(s *structInfo, t reflect.Type, sf reflect.StructField, c *field) []*field {
	if sf.Tag.Get("protobuf") != "" && c.omitEmpty && sf.Type == reflect.TypeFor[[]byte]() {
		c.omitEmpty, c.omitZero, c.irregular = false, true, true // optional bytes that are empty are still present
	}
	if sf.Tag.Get("protobuf_oneof") == "" || sf.Type.Kind() != reflect.Interface {
		return []*field{c}
	}
	var members []*field
	for _, example := range oneofWrappers(t) {
		if wrapper := reflect.TypeOf(example); wrapper.Implements(sf.Type) {
			held, member := wrapper.Elem().Field(0), *c
			_, name, _ := strings.Cut(held.Tag.Get("protobuf"), "name=")
			member.name, _, _ = strings.Cut(name, ",")
			member.path, member.typ, member.oneof, member.irregular = c.path+"."+held.Name, held.Type, wrapper, true
			members = append(members, &member)
		}
	}
	if members == nil {
		return []*field{c} // refused when set, like any interface with methods
	}
	// The bare libraries write the oneof under its own name, and that must not pass for an extra field.
	c.aliases = []string{sf.Name}
	s.readOnly = append(s.readOnly, c)
	return members
}

// oneofWrappers returns a nil pointer of each type that a oneof of the message t can hold, or
// nothing if its runtime does not list them where google.golang.org/protobuf does.
func oneofWrappers(t reflect.Type) (wrappers []any) {
	_ = guard(func() error {
		message := reflect.New(t).MethodByName("ProtoReflect").Call(nil)[0].Elem()
		info := message.MethodByName("ProtoMessageInfo").Call(nil)[0].Elem()
		wrappers = info.FieldByName("OneofWrappers").Interface().([]any)
		return nil
	})
	return wrappers
}

// getMember returns f's value if oneof holds it. A nil message or nil bytes count as present but
// empty, as they do in protobuf.
func (f *field) getMember(oneof reflect.Value) reflect.Value {
	if oneof.IsNil() || oneof.Elem().Type() != f.oneof || oneof.Elem().IsNil() {
		return reflect.Value{}
	}
	switch v := oneof.Elem().Elem().Field(0); {
	case v.Kind() == reflect.Pointer && v.IsNil():
		return reflect.New(f.typ.Elem())
	case v.Kind() == reflect.Slice && v.IsNil():
		return reflect.MakeSlice(f.typ, 0, 0)
	default:
		return v
	}
}

// newMember makes oneof hold f, and returns the place for its value.
func (f *field) newMember(oneof reflect.Value) reflect.Value {
	if !oneof.IsNil() {
		failf("another member of the oneof is set too")
	}
	wrapper := reflect.New(f.oneof.Elem())
	oneof.Set(wrapper)
	return wrapper.Elem().Field(0)
}
