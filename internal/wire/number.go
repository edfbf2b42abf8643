package wire

import (
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// setNumber stores the number t in v, unless that would change it.
func (t *token) setNumber(v reflect.Value, to *typeInfo) {
	if to.kind == kindFloat {
		v.SetFloat(t.float(to.typ))
		return
	}
	switch k, bits := t.integer(); {
	case to.kind == kindInt && k == kindInt && !v.OverflowInt(int64(bits)):
		v.SetInt(int64(bits))
	case to.kind == kindUint && (k == kindUint || k == kindInt && int64(bits) >= 0) && !v.OverflowUint(bits):
		v.SetUint(bits)
	default:
		failf("%.40s does not fit in %s", t.text(), to.typ)
	}
}

// number returns t as an int64, a uint64 or a float64.
func (t *token) number() any {
	if t.kind != kindFloat && (t.kind != kindDecimal || isIntegerLiteral(t.data)) {
		switch k, bits := t.integer(); k {
		case kindInt:
			return int64(bits)
		case kindUint:
			return bits
		}
	}
	return t.float(reflect.TypeFor[float64]())
}

func (t *token) text() string {
	switch t.kind {
	case kindInt:
		return strconv.FormatInt(int64(t.bits), 10)
	case kindUint:
		return strconv.FormatUint(t.bits, 10)
	case kindFloat:
		return strconv.FormatFloat(math.Float64frombits(t.bits), 'g', -1, 64)
	}
	return string(t.data)
}

// integer returns t as a kindInt or kindUint, or no kind if it is not exactly one of them.
func (t *token) integer() (kind, uint64) {
	switch t.kind {
	case kindFloat:
		return floatToInteger(math.Float64frombits(t.bits))
	case kindDecimal:
		text := string(t.data)
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return kindInt, uint64(n)
		}
		if n, err := strconv.ParseUint(text, 10, 64); err == nil {
			return kindUint, n
		}
		if f, err := strconv.ParseFloat(text, 64); err == nil && prints(f, 'f', 0, 64, text) {
			return floatToInteger(f)
		}
		return 0, 0
	}
	return t.kind, t.bits
}

func floatToInteger(f float64) (kind, uint64) {
	switch {
	case f != math.Trunc(f) || f < -(1<<63) || f >= 1<<64:
		return 0, 0
	case f >= 1<<63:
		return kindUint, uint64(f)
	}
	return kindInt, uint64(int64(f))
}

// float returns t as a float of the given type. It refuses an integer that would be rounded, and a
// float64 whose float32 neither equals it nor prints the same, as that of 0.1 does. A fraction in
// JSON becomes the nearest float, unless that is zero.
func (t *token) float(to reflect.Type) (f float64) {
	bits, fits := to.Bits(), false
	round := func(f float64) float64 {
		if bits == 32 {
			return float64(float32(f))
		}
		return f
	}
	switch t.kind {
	case kindFloat:
		wide := math.Float64frombits(t.bits)
		f = round(wide)
		fits = f == wide || math.IsNaN(f) || prints(f, 'e', -1, bits, t.text())
	case kindDecimal:
		var err error
		text := string(t.data)
		f, err = strconv.ParseFloat(text, bits)
		fits = err == nil && (f != 0 && (math.Abs(f) < 1<<24 || !isIntegerLiteral(t.data)) ||
			prints(f, 'e', -1, bits, text) || prints(f, 'e', -1, 64, text) || prints(f, 'f', 0, 64, text))
	default:
		if f = round(float64(t.bits)); t.kind == kindInt {
			f = round(float64(int64(t.bits)))
		}
		k, back := floatToInteger(f)
		fits = k == t.kind && back == t.bits
	}
	if !fits {
		failf("%.40s does not fit in %s", t.text(), to)
	}
	return f
}

func isIntegerLiteral(text []byte) bool {
	return !slices.ContainsFunc(text, func(c byte) bool { return c == '.' || c == 'e' || c == 'E' })
}

// prints reports whether f, in the given format, has the significant digits of a number close to it.
func prints(f float64, format byte, precision, bits int, number string) bool {
	digits := func(number string) string {
		if i := strings.IndexAny(number, "eE"); i >= 0 {
			number = number[:i]
		}
		return strings.Trim(strings.Replace(number, ".", "", 1), "-0")
	}
	return digits(strconv.FormatFloat(f, format, precision, bits)) == digits(number)
}
