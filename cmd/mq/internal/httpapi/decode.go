package httpapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf16"
	"unicode/utf8"
)

// A decoder reads a request's JSON into structs and slices. Unlike json.Unmarshal it refuses whatever
// it would have to drop or change, and it stops at an array's limit before it has stored more.
//
// Names match in any case, as in blockqueue. Only a field tagged omitempty may be null.
type decoder struct {
	*json.Decoder
	text []byte
}

// A list is a slice that knows the most elements that it may have.
type list interface{ limit() int }

// unmarshal decodes text, which is one JSON value, into what v points to.
func unmarshal(text []byte, v any) error {
	if !utf8.Valid(text) {
		return badRequestf("the body is not UTF-8")
	}
	d := decoder{json.NewDecoder(bytes.NewReader(text)), text}
	err := d.value(reflect.ValueOf(v).Elem(), "", false)
	if err == nil && d.InputOffset() == int64(len(text)) {
		return nil
	}
	if !json.Valid(text) {
		return badRequestf("the body is not JSON: %w", json.Unmarshal(text, new(struct{})))
	}
	return badRequest{err}
}

// rest returns the text from the next value on.
func (d decoder) rest() []byte { return bytes.TrimLeft(d.text[d.InputOffset():], ":, \t\r\n") }

// value decodes the next value, whose place is a path such as subscribers[0].name.
func (d decoder) value(v reflect.Value, place string, optional bool) error {
	rest := d.rest()
	switch {
	case v.Kind() == reflect.Struct && bytes.HasPrefix(rest, []byte("{")):
		return d.object(v, place)
	case v.Kind() == reflect.Slice && bytes.HasPrefix(rest, []byte("[")):
		return d.array(v, place)
	case !optional && bytes.HasPrefix(rest, []byte("null")):
		return fmt.Errorf("%s has null where %s belongs", describe(place), expected(v.Type()))
	}
	err := d.Decode(v.Addr().Interface())
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok { // blockqueue sends this error's text, so it follows
		found := cmp.Or(jsonKinds[wrong.Value], strings.TrimPrefix(wrong.Value, "number "))
		return fmt.Errorf("%s has %.32s where %s belongs: %.128s", describe(place), found, expected(v.Type()), wrong.Error())
	} else if err != nil {
		return fmt.Errorf("%s: %w", describe(place), err)
	}
	if half := loneSurrogate(d.text[len(d.text)-len(rest) : d.InputOffset()]); half != nil {
		return fmt.Errorf("%s has %s, which is only half of a character", describe(place), half)
	}
	return nil
}

func (d decoder) object(v reflect.Value, place string) error {
	if _, err := d.Token(); err != nil {
		return err
	}
	if place != "" {
		place += "."
	}
	fields := fieldsOf(v.Type())
	given := make([]bool, len(fields))
	for d.More() {
		token, err := d.Token()
		if err != nil {
			return err
		}
		name, _ := token.(string)
		i := slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.name, name) })
		switch {
		case i < 0:
			return unknown("field", fmt.Sprintf("%s%.64s", place, name), namesOf(fields))
		case given[i]:
			return fmt.Errorf("%q is given twice", place+name)
		}
		given[i] = true
		if err := d.value(v.Field(i), place+name, fields[i].optional); err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}

func (d decoder) array(v reflect.Value, place string) error {
	if _, err := d.Token(); err != nil {
		return err
	}
	limit := v.Interface().(list).limit()
	for i := 0; d.More(); i++ {
		if i == limit {
			return fmt.Errorf("%s has more than %d elements, which is the limit", describe(place), limit)
		}
		v.Grow(1)
		v.SetLen(i + 1)
		if err := d.value(v.Index(i), place+"["+strconv.Itoa(i)+"]", false); err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}

type field struct {
	name     string
	optional bool
}

var knownFields sync.Map // []field by the type of their struct

func fieldsOf(t reflect.Type) []field {
	if known, ok := knownFields.Load(t); ok {
		return known.([]field)
	}
	var fields []field
	for f := range t.Fields() {
		name, optional := strings.CutSuffix(f.Tag.Get("json"), ",omitempty")
		fields = append(fields, field{name, optional})
	}
	knownFields.Store(t, fields)
	return fields
}

func namesOf(fields []field) (names []string) {
	for _, f := range fields {
		names = append(names, f.name)
	}
	return names
}

// unknown refuses a field or parameter, and says which there are.
func unknown(what, name string, known []string) error {
	if len(known) == 0 {
		return badRequestf("unknown %s %q; this route takes none", what, name)
	}
	return badRequestf("unknown %s %q; the known ones are: %s", what, name, strings.Join(known, ", "))
}

func describe(place string) string {
	if place == "" {
		return "the body"
	}
	return strconv.Quote(place)
}

var (
	jsonKinds = map[string]string{"object": "an object", "array": "an array", "string": "a string", "number": "a number", "bool": "a boolean"}
	goKinds   = map[reflect.Kind]string{reflect.Struct: "an object", reflect.Slice: "an array", reflect.Int: "an integer", reflect.Bool: "true or false"}
)

func expected(t reflect.Type) string { return cmp.Or(goKinds[t.Kind()], "a string") }

// loneSurrogate returns the first escape of valid JSON that lacks the other half of its UTF-16 pair,
// or nil. Package json would turn it into U+FFFD.
func loneSurrogate(text []byte) []byte {
	const size = len(`\uXXXX`)
	unit := func(escape []byte) rune {
		if !bytes.HasPrefix(escape, []byte(`\u`)) {
			return 0
		}
		n, _ := strconv.ParseUint(string(escape[2:size]), 16, 16)
		return rune(n)
	}
	for i := bytes.IndexByte(text, '\\'); i >= 0; i = bytes.IndexByte(text, '\\') {
		switch first := unit(text[i:]); {
		case !utf16.IsSurrogate(first):
			text = text[i+2:]
		case utf16.DecodeRune(first, unit(text[i+size:])) == utf8.RuneError:
			return text[i : i+size]
		default:
			text = text[i+2*size:]
		}
	}
	return nil
}

// A duration is a Go duration in a JSON string.
type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf("%.32q is not a duration with its unit, such as 30s", text)
	}
	*d = duration(parsed)
	return nil
}
