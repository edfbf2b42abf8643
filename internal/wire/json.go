package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"
	"unicode/utf8"
)

var jsonFormat = &format{
	textual: true,
	tags:    []string{"json"},
	marshalers: []hook{
		hookOf[json.Marshaler](viaNative,
			func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("MarshalJSON") }),
		marshalText,
	},
	unmarshalers: []hook{
		hookOf[json.Unmarshaler](viaNative,
			func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("UnmarshalJSON") }),
		unmarshalText,
	},
	marshalNative:   func(p any) ([]byte, error) { return p.(json.Marshaler).MarshalJSON() },
	unmarshalNative: func(data []byte, p any) error { return p.(json.Unmarshaler).UnmarshalJSON(data) },
	newWriter:       func() writer { return &jsonWriter{} },
	newReader:       func() reader { return &jsonReader{} },
}

var errNotUTF8 = errors.New("JSON cannot hold text that is not valid UTF-8: use []byte")

// A jsonWriter ends every value with a comma, and takes it back where none belongs.
type jsonWriter struct{ buffer }

func (w *jsonWriter) endValue(buf []byte) {
	buf = append(buf, ',')
	w.buf = buf
}

func (w *jsonWriter) null()           { w.endValue(append(w.buf, "null"...)) }
func (w *jsonWriter) bool(b bool)     { w.endValue(strconv.AppendBool(w.buf, b)) }
func (w *jsonWriter) int(n int64)     { w.endValue(strconv.AppendInt(w.buf, n, 10)) }
func (w *jsonWriter) uint(n uint64)   { w.endValue(strconv.AppendUint(w.buf, n, 10)) }
func (w *jsonWriter) raw(data []byte) { w.endValue(append(w.buf, data...)) }
func (w *jsonWriter) result() []byte  { return bytes.TrimSuffix(w.buf, []byte{','}) }

// float always writes a fraction or an exponent, so that the number comes back as a float.
func (w *jsonWriter) float(f float64, bits int) error {
	size := math.Abs(f)
	switch {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return fmt.Errorf("JSON cannot hold %v", f)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		w.endValue(strconv.AppendFloat(w.buf, f, 'e', -1, bits))
	case f == math.Trunc(f):
		w.endValue(strconv.AppendFloat(w.buf, f, 'f', 1, bits))
	default:
		w.endValue(strconv.AppendFloat(w.buf, f, 'f', -1, bits))
	}
	return nil
}

// Each ASCII character is either verbatim or has an escape, as in encoding/json.
var verbatim, escapes = func() (verbatim [256]bool, escapes [utf8.RuneSelf]string) {
	for c := range escapes {
		quoted, _ := json.Marshal(string(rune(c)))
		escapes[c] = string(quoted[1 : len(quoted)-1])
		verbatim[c] = len(escapes[c]) == 1
	}
	return verbatim, escapes
}()

func (w *jsonWriter) string(s string) error {
	buf, written := w.buf, 0
	buf = append(buf, '"')
	for i := 0; i < len(s); {
		c, size := rune(s[i]), 1
		if verbatim[c] {
			i++
			continue
		}
		if c >= utf8.RuneSelf {
			c, size = utf8.DecodeRuneInString(s[i:])
		}
		var escape string
		switch {
		case c < utf8.RuneSelf:
			escape = escapes[c]
		case size == 1:
			return errNotUTF8
		case c == '\u2028':
			escape = `\u2028`
		case c == '\u2029':
			escape = `\u2029`
		}
		if escape != "" {
			buf = append(append(buf, s[written:i]...), escape...)
			written = i + size
		}
		i += size
	}
	w.buf = append(append(buf, s[written:]...), '"', ',')
	return nil
}

func (w *jsonWriter) key(name string) error {
	if err := w.string(name); err != nil {
		return err
	}
	w.buf[len(w.buf)-1] = ':'
	return nil
}

func (w *jsonWriter) bytes(b []byte) {
	w.endValue(append(base64.StdEncoding.AppendEncode(append(w.buf, '"'), b), '"'))
}

// time writes UTC, since RFC 3339 would drop the seconds of a zone's offset.
func (w *jsonWriter) time(t time.Time) error {
	buf, err := t.UTC().AppendText(append(w.buf, '"'))
	if err == nil {
		w.endValue(append(buf, '"'))
	}
	return err
}

func (w *jsonWriter) open(kind tokenKind, _ int) { w.buf = append(w.buf, brackets(kind)[0]) }
func (w *jsonWriter) close(kind tokenKind)       { w.endValue(append(w.result(), brackets(kind)[1])) }

func brackets(kind tokenKind) string {
	if kind == tokenArray {
		return "[]"
	}
	return "{}"
}

// decimal writes a json.Number.
func (e *encoder) decimal(number string) error {
	text, err := json.Marshal(json.Number(number))
	if err != nil {
		return err
	}
	e.w.raw(text)
	return e.spend(len(text), 1)
}
