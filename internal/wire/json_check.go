package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"sync"

	"github.com/mq/mq/internal/deepcopy"
)

// unmarshalChecked lets encoding/json decode the whole body, and reports whether v is now right.
func unmarshalChecked(body []byte, v reflect.Value, t *typeInfo) bool {
	c := jsonChecks.Get().(*jsonCheck)
	c.start(jsonFormat, 0, maxDecoded, errDecodesTooBig)
	c.rest, c.hasNumbers, c.hasZones = body, false, false
	err := guard(func() error {
		expect(len(body) <= deepcopy.MaxSize && isUnicode(body))
		first := c.next()
		c.value(first, t)
		expect(string(first) != "null" && len(bytes.TrimLeft(c.rest, jsonSpace)) == 0)
		body = body[:len(body)-len(c.rest)]

		if c.input.Reset(body); c.library == nil {
			c.library = json.NewDecoder(&c.input)
			c.library.UseNumber()
		}
		start := c.library.InputOffset()
		must(c.library.Decode(v.Addr().Interface()))
		if expect(c.library.InputOffset()-start == int64(len(body))); c.hasNumbers || c.hasZones {
			normalize(v, t)
		}
		return nil
	})
	if err == nil && len(body) <= maxPooled && !c.hasUnmarshalers { // which may keep a part of the library's buffer
		jsonChecks.Put(c)
	}
	return err == nil
}

var jsonChecks = sync.Pool{New: func() any { return new(jsonCheck) }}

// A jsonCheck walks a body beside the target type, and fails at what encoding/json might accept and
// get wrong. It splits the text itself, since Decoder.Token takes several times as long as decoding
// does. It yields no values, and leaves the syntax to the library.
type jsonCheck struct {
	walk
	rest    []byte
	library *json.Decoder // reads input, and is kept for the next body
	input   bytes.Reader

	hasNumbers      bool // in an interface
	hasZones        bool // a time that is not in UTC
	hasUnmarshalers bool
}

var errUnexpected = errors.New("the body needs a closer look")

func expect(ok bool) {
	if !ok {
		must(errUnexpected)
	}
}

// next returns the text of the next token.
func (c *jsonCheck) next() []byte {
	text, start := c.rest, 0
	for start < len(text) && (text[start] <= ' ' || text[start] == ',' || text[start] == ':') {
		start++
	}
	expect(start < len(text))
	end := start + 1
	switch text[start] {
	case '[', ']', '{', '}':
	case '"':
		for ; end < len(text) && text[end] != '"'; end++ {
			if text[end] == '\\' {
				end++
			}
		}
		end = min(end+1, len(text))
	default:
		for end < len(text) && text[end] > ' ' && text[end] != ',' && text[end] != ']' && text[end] != '}' {
			end++
		}
	}
	c.rest = text[end:]
	return text[start:end]
}

// ignored is the type of a value that the library does not decode itself.
var ignored = &typeInfo{}

// value checks the value that begins with the token first.
func (c *jsonCheck) value(first []byte, t *typeInfo) {
	for ; t.kind == kindPointer && first[0] != 'n'; t = t.elem {
		c.spend(1, t.elem.size)
	}
	if expect(!t.irregular); t.unmarshalers != nil {
		expect(!t.nilable || first[0] != 'n') // a nil RawMessage would come back as the text "null"
		t, c.hasUnmarshalers = ignored, true
	}
	switch first[0] {
	case '[', '{':
		c.enter()
		if t.kind == kindStruct {
			c.structure(t)
		} else {
			c.members(t, first[0] == '{')
		}
		c.leave()
	case '"':
		c.spend(len(first), 1)
		c.hasZones = c.hasZones || t.kind == kindTime && !bytes.HasSuffix(first, []byte(`Z"`))
	case 't', 'f', 'n':
	default:
		c.hasNumbers = c.hasNumbers || t.kind == kindAny
		if t.kind == kindFloat && (len(first) > 7 || bytes.IndexByte(first[1:], '-') >= 0) { // long or tiny
			(&token{kind: kindDecimal, data: first}).float(t.typ)
		}
	}
}

func (c *jsonCheck) members(t *typeInfo, keyed bool) {
	elem, n := ignored, 0
	if t.kind == kindAny {
		elem = t
	} else if t.elem != nil {
		elem = t.elem
	}
	for first := c.next(); first[0] != ']' && first[0] != '}'; first = c.next() {
		if n++; keyed {
			c.spend(1, anySize+len(first))
			first = c.next()
		}
		c.spend(1, elem.size)
		c.value(first, elem)
	}
	c.spendOnMap(anySize+elem.size, !keyed || n == 0)
	expect(t.kind != kindArray || t.nilable || n == t.typ.Len())
}

// structure expects one key for a field, since the library lets a later one in any letter case win.
func (c *jsonCheck) structure(t *typeInfo) {
	seen := make([]bool, len(t.fields))
	expected, hasOthers := 0, false
	c.spend(1, t.embeddedSize)
	for key := c.next(); key[0] != '}'; key = c.next() {
		expect(len(key) >= len(`""`))
		if f, _ := find(&t.structInfo, key[1:len(key)-1], expected); f == nil {
			expect(bytes.IndexByte(key, '\\') < 0)
			hasOthers = true
			c.value(c.next(), ignored)
		} else {
			expect(!seen[f.slot] && (!f.quoted || f.info.inner().kind&(kindInt|kindUint) != 0))
			seen[f.slot], expected = true, f.slot+1
			c.value(c.next(), f.info)
		}
	}
	expect(!hasOthers || expected > 0 || t.isEmpty())
}

// normalize puts the times in v into UTC, and gives the numbers in its interfaces their types.
func normalize(v reflect.Value, t *typeInfo) {
	if !v.IsValid() || t.unmarshalers != nil || t.nilable && v.IsNil() {
		return
	}
	switch t.kind {
	case kindTime:
		setTime(v, timeIn(v).UTC())
	case kindAny:
		v.Set(reflect.ValueOf(normalized(v.Interface())))
	case kindPointer:
		normalize(v.Elem(), t.elem)
	case kindArray:
		for i := range v.Len() {
			normalize(v.Index(i), t.elem)
		}
	case kindStruct:
		for _, f := range t.fields {
			normalize(f.get(v), f.info)
		}
	case kindMap:
		key, elem := reflect.New(t.key.typ).Elem(), reflect.New(t.elem.typ).Elem()
		for entry := v.MapRange(); entry.Next(); {
			key.SetIterKey(entry)
			elem.SetIterValue(entry)
			normalize(elem, t.elem)
			v.SetMapIndex(key, elem)
		}
	}
}

func normalized(x any) any {
	switch x := x.(type) {
	case json.Number:
		return (&token{kind: kindDecimal, data: []byte(x)}).number()
	case []any:
		for i, elem := range x {
			x[i] = normalized(elem)
		}
	case map[string]any:
		for key, elem := range x {
			x[key] = normalized(elem)
		}
	}
	return x
}
