package deepcopy

import (
	"reflect"
	"strings"
	"unsafe"
)

// Protobuf keeps extensions and the fields of dynamic messages in a protoreflect.Value, which hides
// what it holds behind unsafe pointers. This package cannot import protobuf, so it knows the layout,
// which the tests in integration/payloads hold against the library.

const (
	protobufImpl    = "google.golang.org/protobuf/internal/impl"
	protobufReflect = "google.golang.org/protobuf/reflect/protoreflect"
)

// protobufValue is the layout of a protoreflect.Value. A string or a []byte is its data and length,
// a number has no data, and anything else is the two words of an interface.
type protobufValue struct {
	interfaceWords
	length uint64
}

func isProtobufValue(t reflect.Type) bool {
	return isListed(t, protobufReflect+".Value") && t.Size() == unsafe.Sizeof(protobufValue{})
}

// describesProtobuf reports whether t is the interface of a descriptor or a type, which protobuf
// compares by identity, whoever implements it.
func describesProtobuf(t reflect.Type) bool {
	return t.PkgPath() == protobufReflect && (strings.HasSuffix(t.Name(), "Descriptor") || strings.HasSuffix(t.Name(), "Type"))
}

func (c *copier) detachProtobufValue(v *protobufValue) {
	if v.data == nil {
		return
	}
	held, data := pack(v.typ, v.data), unsafe.Pointer(&v.data)
	switch t := reflect.TypeOf(held); {
	case t.Kind() == reflect.String:
		c.count(int(v.length))
	case t.Kind() == reflect.Slice:
		c.set(data, c.copySlice(For(t).value.node, v.data, int(v.length)))
	case t.Kind() == reflect.Pointer && isListed(t.Elem(), protobufImpl):
		c.set(data, c.copyProtobufView(reflect.ValueOf(held).Elem()))
	default:
		c.detach(For(t).nested, data)
	}
}

// copyProtobufView copies one of protobuf's views of a generated message, list or map, together with
// what it shows.
func (c *copier) copyProtobufView(view reflect.Value) unsafe.Pointer {
	address := unsafe.Pointer(view.UnsafeAddr())
	if view.Type().Name() == "messageState" { // It is the message's own first field.
		return c.copyReference(messageType(view.FieldByName("atomicMessageInfo")), address)
	}
	own := reflect.New(view.Type())
	own.Elem().Set(view)
	switch first := own.UnsafePointer(); view.Type().Name() {
	case "listReflect", "mapReflect":
		shown := (*reflect.Value)(first)
		words := unpack(shown.Interface())
		*shown = reflect.ValueOf(pack(words.typ, c.copyReference(shown.Type(), words.data)))
	case "messageReflectWrapper":
		message := (*unsafe.Pointer)(first)
		*message = c.copyReference(messageType(view.FieldByName("mi")), *message)
	}
	return own.UnsafePointer()
}

// messageType returns the pointer type that an unexported *impl.MessageInfo describes.
func messageType(info reflect.Value) reflect.Type {
	return reflect.NewAt(info.Type().Elem(), info.UnsafePointer()).Elem().FieldByName("GoReflectType").Interface().(reflect.Type)
}

// copyReference returns the copy of a pointer or a map of type t.
func (c *copier) copyReference(t reflect.Type, reference unsafe.Pointer) unsafe.Pointer {
	c.detach(For(t).nested, unsafe.Pointer(&reference))
	return reference
}
