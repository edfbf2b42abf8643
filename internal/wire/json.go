package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strconv"
	"unicode/utf8"

	"github.com/mq/mq/internal/deepcopy"
)

var jsonFormat = &format{
	json:         true,
	tags:         []string{"json"},
	marshalers:   []method{marshaler(allKinds, json.Marshaler.MarshalJSON), marshalText},
	unmarshalers: []method{unmarshaler(allKinds, json.Unmarshaler.UnmarshalJSON), unmarshalText},
	marshal:      json.Marshal,
}

// MarshalJSON is like [MarshalMsgpack], with the tags and marshalers of encoding/json.
func MarshalJSON(v any) (body []byte, err error) {
	e := newEncoder()
	defer e.release()
	if _, err := e.encode(jsonFormat, checkOnly, reflect.ValueOf(v), nil); err != nil {
		return nil, err
	}
	marshal := func() (err error) {
		body, err = json.Marshal(v)
		return err
	}
	// If a marshaler is at fault, the building of the tree finds out which.
	if e.irregular || guard(marshal) != nil || e.hasMarshalers && isSuspect(body) {
		if v, err = e.encode(jsonFormat, buildTree, reflect.ValueOf(v), nil); err != nil {
			return nil, err
		}
		err = marshal()
	}
	if len(body) > deepcopy.MaxSize {
		return nil, deepcopy.ErrTooBig
	}
	return body, err
}

// isSuspect reports whether a marshaler may have put bad text, or too many levels, into body.
func isSuspect(body []byte) bool {
	mayBeDeep := bytes.Count(body, []byte("["))+bytes.Count(body, []byte("{")) > deepcopy.MaxDepth
	return bytes.Contains(body, []byte(`\ufffd`)) || !isUnicode(body) || mayBeDeep && !json.Valid(body)
}

// inTree returns what stands in a tree for the field, given the tree of its value.
func (f *field) inTree(value any) any {
	if !f.quoted || value == nil {
		return value
	}
	text, err := json.Marshal(value)
	must(err)
	return string(text)
}

// jsonKey returns a key of a map as the string that JSON needs.
func jsonKey(v reflect.Value, t *typeInfo) string {
	switch {
	case t.writes(kindString) != nil:
		return string(t.writes(kindString).apply(v, nil))
	case t.kind == kindTime:
		return string(marshalText.apply(reflect.ValueOf(timeIn(v).UTC()), nil))
	case t.kind == kindWrapper:
		return jsonKey(exposed(v, 0), t.elem)
	case t.kind == kindInt:
		return strconv.FormatInt(v.Int(), 10)
	case t.kind == kindUint:
		return strconv.FormatUint(v.Uint(), 10)
	case t.kind != kindString:
		failf("a %s cannot be a key in JSON: use a string, an integer or a text marshaler", t.typ)
	}
	return v.String()
}

// UnmarshalJSON is like [UnmarshalMsgpack], with the tags and unmarshalers of encoding/json.
func UnmarshalJSON(data []byte, into any) error {
	v, t, err := jsonFormat.target(into)
	if err != nil || unmarshalChecked(data, v, t) {
		return err
	}
	// Token by token is several times slower, but gets any type right and names the field at fault.
	v.SetZero()
	return jsonFormat.decode(data, v, t)
}

// jsonTokens takes the tokens of a body from the library's decoder.
type jsonTokens struct {
	*json.Decoder
	body []byte
}

func newJSONTokens(body []byte) *jsonTokens {
	r := &jsonTokens{json.NewDecoder(bytes.NewReader(body)), body}
	r.UseNumber()
	return r
}

func (r *jsonTokens) next(t *token) {
	start := len(r.body) - len(bytes.TrimLeft(r.body[r.InputOffset():], jsonSpace+",:"))
	x, err := r.Token()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		failf("invalid JSON: it ends before its value does")
	} else if err != nil {
		failf("invalid JSON: %w", err)
	}
	*t = token{kind: kindNil, length: -1, start: start, end: int(r.InputOffset())}
	switch x := x.(type) {
	case bool:
		if t.kind = kindBool; x {
			t.bits = 1
		}
	case json.Number:
		t.kind, t.data = kindDecimal, []byte(x)
	case string:
		if t.kind, t.data = kindString, []byte(x); !isUnicode(r.body[t.start:t.end]) {
			t.kind, t.data = kindOther, []byte(badText)
		}
	case json.Delim:
		t.kind = delimiters[x]
	}
}

var delimiters = [...]kind{'[': kindArray, '{': kindMap, ']': kindEnd, '}': kindEnd}

const (
	jsonSpace = " \t\r\n"
	badText   = "text that is not valid Unicode"
)

// isUnicode reports whether JSON is valid UTF-8 and escapes no half of a surrogate pair alone.
// encoding/json would silently replace either.
func isUnicode(text []byte) bool {
	const high, low, halfMask = 0xd800, 0xdc00, 0xfc00
	for rest, afterHigh := text, false; ; {
		before, after, _ := bytes.Cut(rest, []byte(`\`))
		var unit uint64
		if len(after) >= len("u0000") && after[0] == 'u' {
			unit, _ = strconv.ParseUint(string(after[1:5]), 16, 16)
		}
		if afterHigh != (unit&halfMask == low) || afterHigh && len(before) != len("d800") {
			return false
		}
		if len(after) == 0 {
			return utf8.Valid(text)
		}
		rest, afterHigh = after[1:], unit&halfMask == high
	}
}
