// Package payloads_test sends values from popular libraries through the bus.
package payloads_test

import (
	"math/big"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/runtime/protoimpl"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/gofeaturespb"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mq/mq"
)

var noon = time.Date(2024, 2, 29, 12, 0, 0, 123456789, time.UTC)

type Invoice struct {
	uuid.UUID // must not swallow its siblings

	Payer    uuid.NullUUID
	Total    decimal.Decimal
	Discount decimal.NullDecimal
	Lines    map[uuid.UUID]*decimal.Decimal
	Wei      *big.Int
	From     netip.Addr `json:",omitempty"`
	Issued   time.Time
}

func newInvoice() Invoice {
	id := uuid.MustParse("f47ac10b-58cc-4372-a567-0e02b2c3d479")
	return Invoice{
		UUID:   id,
		Payer:  uuid.NullUUID{UUID: id, Valid: true},
		Total:  decimal.RequireFromString("12345678901234567890.123456789"),
		Lines:  map[uuid.UUID]*decimal.Decimal{id: new(decimal.New(-199, -2))},
		Wei:    new(big.Int).Lsh(big.NewInt(3), 200),
		From:   netip.MustParseAddr("fe80::1%eth0"),
		Issued: noon,
	}
}

func TestInvoice(t *testing.T) {
	sendEveryWay(t, newInvoice,
		func(v Invoice) {
			v.Wei.Bits()[0]++
			for id := range v.Lines {
				*v.Lines[id] = decimal.Zero
			}
			clear(v.Lines)
		},
		func(t *testing.T, want, got Invoice) { assert.Equal(t, want, got) })
}

func TestBareValues(t *testing.T) {
	invoice := newInvoice()
	t.Run("uuid", func(t *testing.T) { sendImmutable(t, invoice.UUID) })
	t.Run("decimal", func(t *testing.T) { sendImmutable(t, invoice.Total) })
	t.Run("address", func(t *testing.T) { sendImmutable(t, invoice.From) })
	t.Run("time", func(t *testing.T) { sendImmutable(t, invoice.Issued) })
}

func sendImmutable[T any](t *testing.T, v T) {
	sendEveryWay(t, func() T { return v }, func(T) {}, func(t *testing.T, want, got T) { assert.Equal(t, want, got) })
}

func TestTheBareLibraryRefusesTextThatItCannotRead(t *testing.T) {
	for _, v := range []any{new(newInvoice().UUID), new(decimal.New(999, -2)), new(decimal.New(1999, -2))} {
		data, err := mq.Msgpack.Marshal(v)
		require.NoError(t, err)
		assert.Error(t, msgpack.Unmarshal(data, v), "%q", data)
	}
}

func TestProtobuf(t *testing.T) {
	t.Run("flat", func(t *testing.T) {
		sendProtobuf(t, timestamppb.New(noon), func(m *timestamppb.Timestamp) { m.Seconds++ })
	})
	t.Run("bytes", func(t *testing.T) {
		packed, err := anypb.New(timestamppb.New(noon))
		require.NoError(t, err)
		sendProtobuf(t, packed, func(m *anypb.Any) { m.Value[0]++ })
	})
	t.Run("empty optional bytes", func(t *testing.T) {
		sendProtobuf(t, &descriptorpb.UninterpretedOption{StringValue: []byte{}},
			func(m *descriptorpb.UninterpretedOption) { m.StringValue = nil })
	})
	t.Run("nested", func(t *testing.T) {
		sendProtobuf(t, protodesc.ToFileDescriptorProto(structpb.File_google_protobuf_struct_proto),
			func(m *descriptorpb.FileDescriptorProto) { *m.MessageType[0].Field[0].Name = "changed" })
	})
	t.Run("oneofs", func(t *testing.T) {
		document, err := structpb.NewStruct(map[string]any{
			"null": nil, "zero": 0, "false": false, "text": "é", "list": []any{1.5, map[string]any{}},
		})
		require.NoError(t, err)
		sendProtobuf(t, document, func(m *structpb.Struct) {
			m.Fields["list"].GetListValue().Values[0].Kind.(*structpb.Value_NumberValue).NumberValue++
		})
	})
}

func sendProtobuf[M proto.Message](t *testing.T, message M, scribble func(M)) {
	build := func() M {
		m := proto.CloneOf(message)
		proto.Size(m) // fills the bookkeeping fields
		return m
	}
	sendEveryWay(t, build, scribble, func(t *testing.T, want, got M) {
		assert.True(t, proto.Equal(want, got), "want %v\ngot  %v", want, got)
	})
}

// copied checks that the publisher and two handlers each have a message of their own.
func copied[M proto.Message](t *testing.T, message M, scribble func(M)) {
	want := proto.CloneOf(message)
	synctest.Test(t, func(t *testing.T) {
		received := direct(t, message, nil)
		for _, changed := range append([]M{message}, received...) {
			assert.True(t, proto.Equal(want, changed), "want %v\ngot  %v", want, changed)
			scribble(changed)
			require.False(t, proto.Equal(want, changed), "the scribble has to change something")
		}
	})
}

func TestProtobufExtensionsAreCopied(t *testing.T) {
	t.Run("message", func(t *testing.T) {
		m := &descriptorpb.FeatureSet{}
		proto.SetExtension(m, gofeaturespb.E_Go, &gofeaturespb.GoFeatures{LegacyUnmarshalJsonEnum: new(false)})
		copied(t, m, func(m *descriptorpb.FeatureSet) {
			*proto.GetExtension(m, gofeaturespb.E_Go).(*gofeaturespb.GoFeatures).LegacyUnmarshalJsonEnum = true
		})
	})
	t.Run("list", func(t *testing.T) {
		notes := &protoimpl.ExtensionInfo{ // as protoc-gen-go writes one
			ExtendedType: (*descriptorpb.FieldOptions)(nil), ExtensionType: ([][]byte)(nil), //nolint:staticcheck // generated code does the same
			Field: 50000, Name: "payloads.notes", Tag: "bytes,50000,rep,name=notes", //nolint:staticcheck // generated code does the same
		}
		m := &descriptorpb.FieldOptions{}
		proto.SetExtension(m, notes, [][]byte{[]byte("a")})
		copied(t, m, func(m *descriptorpb.FieldOptions) { proto.GetExtension(m, notes).([][]byte)[0][0]++ })
	})
}

func TestDynamicProtobufIsCopied(t *testing.T) {
	dynamic := func(m proto.Message) *dynamicpb.Message {
		d := dynamicpb.NewMessage(m.ProtoReflect().Descriptor())
		data, err := proto.Marshal(m)
		require.NoError(t, err)
		require.NoError(t, proto.Unmarshal(data, d))
		return d
	}
	first := func(m protoreflect.Message) protoreflect.FieldDescriptor { return m.Descriptor().Fields().Get(0) }
	document, err := structpb.NewStruct(map[string]any{"list": []any{1.5, "text"}})
	require.NoError(t, err)
	emptyList := func(m *dynamicpb.Message) {
		value := m.Get(first(m)).Map().Get(protoreflect.ValueOfString("list").MapKey()).Message()
		list := value.Get(value.Descriptor().Fields().ByName("list_value")).Message()
		list.Mutable(first(list)).List().Truncate(0)
	}

	t.Run("bytes", func(t *testing.T) {
		copied(t, dynamic(wrapperspb.Bytes([]byte("a"))), func(m *dynamicpb.Message) { m.Get(first(m)).Bytes()[0]++ })
	})
	t.Run("maps, messages and lists", func(t *testing.T) { copied(t, dynamic(document), emptyList) })
}

func TestAReflectedProtobufMapIsCopied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		document := (&structpb.Struct{Fields: map[string]*structpb.Value{"a": structpb.NewNullValue()}}).ProtoReflect()
		fields := document.Get(document.Descriptor().Fields().Get(0))
		received := direct(t, fields, nil)
		fields.Map().Clear(protoreflect.ValueOfString("a").MapKey())
		assert.Equal(t, 1, received[0].Map().Len())
	})
}

// plainValue is structpb.Value without its JSON methods, as most generated messages are.
type plainValue structpb.Value

func (v *plainValue) ProtoReflect() protoreflect.Message { return (*structpb.Value)(v).ProtoReflect() }

func TestOneofWithoutMarshalers(t *testing.T) {
	sendEveryWay(t,
		func() *plainValue { return (*plainValue)(structpb.NewNumberValue(0)) },
		func(v *plainValue) { v.Kind.(*structpb.Value_NumberValue).NumberValue++ },
		func(t *testing.T, want, got *plainValue) { assert.Equal(t, want.Kind, got.Kind) })
}

func TestOneofMembersAreFields(t *testing.T) {
	data, err := mq.Msgpack.Marshal(structpb.NewBoolValue(false))
	require.NoError(t, err)
	assert.Equal(t, "\x81\xaabool_value\xc2", string(data))

	data, err = mq.Msgpack.Marshal(map[string]any{"bool_value": true, "string_value": "x"})
	require.NoError(t, err)
	assert.ErrorContains(t, mq.Msgpack.Unmarshal(data, new(structpb.Value)), "another member of the oneof is set")
}

func TestAOneofOfABareLibraryIsNotLost(t *testing.T) {
	for _, codec := range codecs {
		data, err := codec.Marshal(map[string]any{"Kind": map[string]any{"BoolValue": true}, "null_value": nil})
		require.NoError(t, err)
		assert.ErrorContains(t, codec.Unmarshal(data, new(plainValue)), "plainValue.Kind: cannot put a map into")
	}
}

func TestProtobufThatWouldNotSurviveIsRefused(t *testing.T) {
	extended := &descriptorpb.FeatureSet{}
	proto.SetExtension(extended, gofeaturespb.E_Go, &gofeaturespb.GoFeatures{})
	for _, codec := range []mq.Codec{mq.Msgpack, mq.JSON} {
		err := newBus(t, mq.WithCodec(codec)).Publish(topic, extended)
		assert.ErrorIs(t, err, mq.ErrBadValue)
		assert.ErrorContains(t, err, "FeatureSet.extensionFields")
	}
	_, err := mq.JSON.Marshal([]*structpb.Value{structpb.NewNullValue()})
	assert.ErrorContains(t, err, "would come back as a nil pointer")
}
