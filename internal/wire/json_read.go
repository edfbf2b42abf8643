package wire

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var errHalfPair = errors.New("the string holds half of a surrogate pair")

// A jsonReader checks the syntax as it goes. It accepts what encoding/json does, except text that
// the library would silently change: bytes that are not UTF-8, and half of a surrogate pair.
type jsonReader struct {
	input
	afterKey  bool   // a colon comes next
	unescaped []byte // the data of the last string that had escapes
}

func (r *jsonReader) reset(data []byte) error {
	if !utf8.Valid(data) {
		return errors.New("invalid JSON: it is not UTF-8")
	}
	r.input, r.afterKey = input{data: data}, false
	return nil
}

func (r *jsonReader) forget() {
	r.input.forget()
	if cap(r.unescaped) > maxPooled {
		r.unescaped = nil
	}
}

func (r *jsonReader) unexpected() error {
	if r.pos == len(r.data) {
		return errors.New("invalid JSON: it ends before its value does")
	}
	c, _ := utf8.DecodeRune(r.data[r.pos:])
	return fmt.Errorf("invalid JSON: unexpected %q at byte %d", c, r.pos)
}

// peek passes white space, and returns the byte after it, or 0 at the end.
func (r *jsonReader) peek() byte {
	for ; r.pos < len(r.data); r.pos++ {
		if c := r.data[r.pos]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

// take passes c, if that is the next byte.
func (r *jsonReader) take(c byte) bool {
	if r.pos == len(r.data) || r.data[r.pos] != c {
		return false
	}
	r.pos++
	return true
}

func (r *jsonReader) end() error {
	r.peek()
	if r.pos < len(r.data) {
		return fmt.Errorf("%w, after top-level value", r.unexpected())
	}
	return nil
}

func (r *jsonReader) member(t *token, kind tokenKind, _, i int) (bool, error) {
	switch c := r.peek(); {
	case c == brackets(kind)[1]:
		r.pos++
		return false, nil
	case i > 0 && !r.take(','):
		return false, r.unexpected()
	case kind == tokenArray:
		return true, r.next(t)
	case r.peek() != '"':
		return false, r.unexpected()
	}
	r.afterKey = true
	return true, r.string(t)
}

func (r *jsonReader) knownKey(key []byte, _, i int) bool {
	start := r.pos
	if (i == 0 || r.take(',')) && r.pass(key) {
		return true
	}
	r.pos = start
	return false
}

func (r *jsonReader) next(t *token) error {
	if r.afterKey {
		r.peek()
		if !r.take(':') {
			return r.unexpected()
		}
		r.afterKey = false
	}
	switch r.peek() {
	case '"':
		return r.string(t)
	case '[':
		return r.literal(t, "[", tokenArray, 0)
	case '{':
		return r.literal(t, "{", tokenMap, 0)
	case 'n':
		return r.literal(t, "null", tokenNil, 0)
	case 't':
		return r.literal(t, "true", tokenBool, 1)
	case 'f':
		return r.literal(t, "false", tokenBool, 0)
	}
	return r.number(t)
}

func (r *jsonReader) literal(t *token, text string, kind tokenKind, bits uint64) error {
	t.kind, t.bits, t.data, t.start = kind, bits, nil, r.pos
	for i := range len(text) {
		if !r.take(text[i]) {
			return r.unexpected()
		}
	}
	return nil
}

func (r *jsonReader) number(t *token) error {
	t.kind, t.start = tokenDecimal, r.pos
	r.take('-')
	ok := r.take('0') || r.digits()
	if ok && r.take('.') {
		ok = r.digits()
	}
	if ok && (r.take('e') || r.take('E')) {
		_ = r.take('+') || r.take('-')
		ok = r.digits()
	}
	if !ok {
		return r.unexpected()
	}
	t.data = r.since(t)
	return nil
}

// digits passes a series of digits, and reports whether there was one.
func (r *jsonReader) digits() bool {
	start, end := r.pos, r.pos
	for end < len(r.data) && r.data[end]-'0' <= 9 {
		end++
	}
	r.pos = end
	return end > start
}

func (r *jsonReader) string(t *token) (err error) {
	t.kind, t.start = tokenString, r.pos
	r.pos++
	t.data = r.plainText()
	if r.take('"') {
		return nil
	}
	text := r.unescaped[:0]
	text = append(text, t.data...)
	for !r.take('"') {
		if text, err = r.appendEscaped(text); err != nil {
			return err
		}
		text = append(text, r.plainText()...)
	}
	t.data, r.unescaped = text, text
	return nil
}

// plainText passes and returns the bytes of a string that stand for themselves.
func (r *jsonReader) plainText() []byte {
	text := r.data[r.pos:]
	for i, c := range text {
		if c == '"' || c == '\\' || c < ' ' {
			text = text[:i]
			break
		}
	}
	r.pos += len(text)
	return text
}

// appendEscaped passes an escape, and appends the character that it stands for.
func (r *jsonReader) appendEscaped(text []byte) ([]byte, error) {
	if c, ok := r.codeUnit(); ok {
		if utf16.IsSurrogate(c) {
			second, _ := r.codeUnit()
			if c = utf16.DecodeRune(c, second); c == utf8.RuneError {
				return nil, errHalfPair
			}
		}
		return utf8.AppendRune(text, c), nil
	}
	if r.take('\\') && r.pos < len(r.data) {
		if i := strings.IndexByte(`"\/bfnrt`, r.data[r.pos]); i >= 0 {
			r.pos++
			return append(text, "\"\\/\b\f\n\r\t"[i]), nil
		}
	}
	return nil, r.unexpected()
}

// codeUnit passes an escape of four hexadecimal digits, if one comes next.
func (r *jsonReader) codeUnit() (rune, bool) {
	const length = len(`\u0000`)
	var unit [2]byte
	rest := r.data[r.pos:]
	if len(rest) < length || !bytes.HasPrefix(rest, []byte(`\u`)) {
		return 0, false
	}
	if _, err := hex.Decode(unit[:], rest[2:length]); err != nil {
		return 0, false
	}
	r.pos += length
	return rune(unit[0])<<8 | rune(unit[1]), true
}
