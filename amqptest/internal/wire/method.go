package wire

import "reflect"

// Method is one of this package's method structs. Their fields are encoded in order, by type:
//
//	uint8 to uint64   a big-endian number
//	string            a short string
//	[]byte            a long string
//	Table             a field table
//	bool              a bit; neighbours share a byte
//	struct            its own fields
type Method any

// ID identifies a method on the wire.
type ID struct{ Class, Method uint16 }

type class struct {
	id      uint16
	methods map[uint16]Method
}

var typeByID, idByType = index(
	connectionMethods, channelMethods, exchangeMethods, queueMethods, basicMethods, confirmMethods, txMethods,
)

func index(classes ...class) (map[ID]reflect.Type, map[reflect.Type]ID) {
	types, ids := map[ID]reflect.Type{}, map[reflect.Type]ID{}
	for _, c := range classes {
		for number, method := range c.methods {
			id, typ := ID{c.id, number}, reflect.TypeOf(method)
			types[id], ids[typ] = typ, id
		}
	}
	return types, ids
}

// IDOf returns the id of m, or zeros for nil.
func IDOf(m Method) ID { return idByType[reflect.TypeOf(m)] }

// DecodeMethod decodes a method frame's payload.
func DecodeMethod(payload []byte) (Method, error) {
	d := decoder{rest: payload}
	id := ID{d.uint16(), d.uint16()}
	if d.err != nil {
		return nil, d.err
	}
	typ, known := typeByID[id]
	if !known {
		return nil, NotImplemented.Errorf("amqptest does not implement method %d of class %d", id.Method, id.Class)
	}
	v := reflect.New(typ).Elem()
	d.fields(v)
	return v.Interface(), d.finish()
}

// AppendMethod appends a method frame.
func AppendMethod(b []byte, channel uint16, m Method) []byte {
	return appendFrame(b, FrameMethod, channel, func(b []byte) []byte {
		id := IDOf(m)
		b = appendUnsigned(b, uint64(id.Class)<<16|uint64(id.Method), 4)
		return appendFields(b, reflect.ValueOf(m))
	})
}
