package wire

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// setNumber stores the number t in v, unless that would change it.
func (t *token) setNumber(v reflect.Value, p *plan) error {
	if p.shape == shapeFloat {
		f, ok := t.float(p.size * 8)
		if !ok {
			return t.misfit(p.typ)
		}
		v.SetFloat(f)
		return nil
	}
	switch kind, bits := t.integer(); {
	case p.shape == shapeInt && kind == tokenInt && !v.OverflowInt(int64(bits)):
		v.SetInt(int64(bits))
	case p.shape == shapeUint && (kind == tokenUint || kind == tokenInt && int64(bits) >= 0) && !v.OverflowUint(bits):
		v.SetUint(bits)
	default:
		return t.misfit(p.typ)
	}
	return nil
}

// number returns t as an int64, a uint64 or a float64.
func (t *token) number() (any, error) {
	if t.kind == tokenFloat || t.kind == tokenDecimal && !isIntegerLiteral(t.data) {
		if f, ok := t.float(64); ok {
			return f, nil
		}
		return nil, t.misfit(reflect.TypeFor[float64]())
	}
	switch kind, bits := t.integer(); kind {
	case tokenInt:
		return int64(bits), nil
	case tokenUint:
		return bits, nil
	}
	return nil, t.misfit(reflect.TypeFor[int64]())
}

func (t *token) misfit(into reflect.Type) error {
	return fmt.Errorf("%.40s does not fit in %s", t.numberText(), into)
}

func (t *token) numberText() string {
	switch t.kind {
	case tokenInt:
		return strconv.FormatInt(int64(t.bits), 10)
	case tokenUint:
		return strconv.FormatUint(t.bits, 10)
	case tokenFloat:
		return strconv.FormatFloat(math.Float64frombits(t.bits), 'g', -1, 64)
	}
	return string(t.data)
}

// integer returns t as a tokenInt or tokenUint, or no kind if it is not exactly one of them.
func (t *token) integer() (tokenKind, uint64) {
	switch t.kind {
	case tokenFloat:
		return floatToInteger(math.Float64frombits(t.bits))
	case tokenDecimal:
		return decimalToInteger(t.data)
	}
	return t.kind, t.bits
}

func floatToInteger(f float64) (tokenKind, uint64) {
	switch {
	case f != math.Trunc(f) || f < -(1<<63) || f >= 1<<64:
		return 0, 0
	case f >= 1<<63:
		return tokenUint, uint64(f)
	}
	return tokenInt, uint64(int64(f))
}

func decimalToInteger(text []byte) (tokenKind, uint64) {
	if isIntegerLiteral(text) {
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return tokenInt, uint64(n)
		}
		if n, err := strconv.ParseUint(string(text), 10, 64); err == nil {
			return tokenUint, n
		}
		return 0, 0
	}
	f, err := strconv.ParseFloat(string(text), 64)
	if err != nil || digits(string(text)) != digits(strconv.FormatFloat(f, 'f', 0, 64)) {
		return 0, 0
	}
	return floatToInteger(f)
}

// float returns t as a float of the given size. It refuses an integer that would be rounded, and a
// float64 whose float32 neither equals it nor reads the same in decimal, as that of 0.1 does.
func (t *token) float(bits int) (float64, bool) {
	var f float64
	switch t.kind {
	case tokenDecimal:
		return decimalToFloat(t.data, bits)
	case tokenFloat:
		f = math.Float64frombits(t.bits)
		if bits == 64 || float64(float32(f)) == f || math.IsNaN(f) {
			return f, true
		}
		return decimalToFloat(strconv.AppendFloat(nil, f, 'e', -1, 64), bits)
	case tokenInt:
		f = float64(int64(t.bits))
	default:
		f = float64(t.bits)
	}
	if bits == 32 {
		f = float64(float32(f))
	}
	kind, back := floatToInteger(f)
	return f, kind == t.kind && back == t.bits
}

func decimalToFloat(text []byte, bits int) (float64, bool) {
	f, err := strconv.ParseFloat(string(text), bits)
	// Any six digits survive a float32, and any fifteen a float64, unless the number is tiny.
	short := len(text) <= 6 || bits == 64 && len(text) <= 15
	switch {
	case err != nil:
		return 0, false
	case short && math.Abs(f) > 1e-37, bits == 64 && f != 0 && !isIntegerLiteral(text):
		return f, true
	}
	// The text must be how the float is printed: at its shortest, as a float64, or in full.
	want := digits(string(text))
	return f, want == digits(strconv.FormatFloat(f, 'e', -1, bits)) ||
		want == digits(strconv.FormatFloat(f, 'e', -1, 64)) ||
		f == math.Trunc(f) && want == digits(strconv.FormatFloat(f, 'f', 0, 64))
}

func isIntegerLiteral(text []byte) bool {
	return !slices.ContainsFunc(text, func(c byte) bool { return c == '.' || c == 'e' || c == 'E' })
}

// digits returns the significant digits of a decimal number. Two numbers that are close to each
// other are equal if these are.
func digits(number string) string {
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		number = number[:i]
	}
	return strings.Trim(strings.Replace(number, ".", "", 1), "-0")
}
