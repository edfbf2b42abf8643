package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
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
type jsonWriter struct{ buf []byte }

func (w *jsonWriter) endValue(buf []byte) {
	buf = append(buf, ',')
	w.buf = buf
}

func (w *jsonWriter) null()                 { w.endValue(append(w.buf, "null"...)) }
func (w *jsonWriter) bool(b bool)           { w.endValue(strconv.AppendBool(w.buf, b)) }
func (w *jsonWriter) int(n int64)           { w.endValue(strconv.AppendInt(w.buf, n, 10)) }
func (w *jsonWriter) uint(n uint64)         { w.endValue(strconv.AppendUint(w.buf, n, 10)) }
func (w *jsonWriter) raw(data []byte)       { w.endValue(append(w.buf, data...)) }
func (w *jsonWriter) encodedKey(key []byte) { w.buf = append(w.buf, key...) }
func (w *jsonWriter) size() int             { return len(w.buf) }
func (w *jsonWriter) result() []byte        { return bytes.TrimSuffix(w.buf, []byte{','}) }
func (w *jsonWriter) reset()                { w.buf = w.buf[:0] }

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

// verbatim marks the bytes that encoding/json never escapes. 0xE2 begins U+2028 and U+2029.
var verbatim = func() (table [256]bool) {
	for c := ' '; c < 256; c++ {
		table[c] = !strings.ContainsRune("\"\\<>&\u00e2", c)
	}
	return table
}()

func (w *jsonWriter) string(s string) error {
	plain, union := true, byte(0)
	for _, c := range []byte(s) {
		plain, union = plain && verbatim[c], union|c
	}
	if union >= utf8.RuneSelf && !utf8.ValidString(s) {
		return errNotUTF8
	}
	if !plain {
		quoted, err := json.Marshal(s)
		w.raw(quoted)
		return err
	}
	w.buf = append(append(append(w.buf, '"'), s...), '"', ',')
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

// A jsonReader has encoding/json check the syntax first, so that it need only find where each token
// ends.
type jsonReader struct {
	data []byte
	pos  int
}

func (r *jsonReader) reset(data []byte) error {
	if !json.Valid(data) {
		err := json.Unmarshal(data, new(json.RawMessage))
		// The library's limit on depth equals ours, and has no error value of its own.
		if strings.HasSuffix(err.Error(), "exceeded max depth") {
			return errTooDeep
		}
		return fmt.Errorf("invalid JSON: %w", err)
	}
	if !utf8.Valid(data) {
		return errors.New("invalid JSON: it is not UTF-8")
	}
	r.data, r.pos = data, 0
	return nil
}

func (r *jsonReader) forget()               { r.data = nil }
func (r *jsonReader) since(t *token) []byte { return r.data[t.start:r.pos] }
func (r *jsonReader) end() error            { return nil }

// peek passes white space and separators, and returns the byte after them.
func (r *jsonReader) peek() byte {
	for ; ; r.pos++ {
		if c := r.data[r.pos]; c > ' ' && c != ',' && c != ':' {
			return c
		}
	}
}

func (r *jsonReader) more(int, int) bool {
	if c := r.peek(); c != ']' && c != '}' {
		return true
	}
	r.pos++
	return false
}

func (r *jsonReader) next(t *token) error {
	c := r.peek()
	*t = token{start: r.pos}
	length := 1
	switch c {
	case '"':
		return r.string(t)
	case '[':
		t.kind = tokenArray
	case '{':
		t.kind = tokenMap
	case 'n':
		t.kind, length = tokenNil, len("null")
	case 't':
		t.kind, t.bits, length = tokenBool, 1, len("true")
	case 'f':
		t.kind, length = tokenBool, len("false")
	default:
		rest := r.data[r.pos:]
		for length < len(rest) && inNumber(rest[length]) {
			length++
		}
		t.kind, t.data = tokenDecimal, rest[:length]
	}
	r.pos += length
	return nil
}

func inNumber(c byte) bool {
	return '0' <= c && c <= '9' || c == '.' || c == 'e' || c == 'E' || c == '-' || c == '+'
}

func (r *jsonReader) string(t *token) error {
	escaped := false
	end := r.pos + 1
	for ; r.data[end] != '"'; end++ {
		if r.data[end] == '\\' {
			escaped = true
			end++
		}
	}
	t.kind, t.data, r.pos = tokenString, r.data[r.pos+1:end], end+1
	if !escaped {
		return nil
	}
	var text string
	if err := json.Unmarshal(r.since(t), &text); err != nil {
		return err
	}
	// The library silently replaces half a surrogate pair with U+FFFD.
	if strings.ContainsRune(text, utf8.RuneError) && !wholeCharacters.Match(t.data) {
		return errors.New("the string holds half of a surrogate pair")
	}
	t.data = []byte(text)
	return nil
}

// wholeCharacters matches the inside of a JSON string in which every escaped surrogate has its partner.
var wholeCharacters = regexp.MustCompile(`^(?i:[^\\]|\\[^u]|\\u[^d]|\\ud[0-7]|\\ud[89ab]..\\ud[c-f])*$`)
