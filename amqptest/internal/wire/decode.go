package wire

import (
	"bytes"
	"encoding/binary"
	"reflect"
)

// decoder consumes a payload. After a failure it yields zeros, so callers check once, in finish.
type decoder struct {
	rest  []byte
	depth int // of the tables and arrays that are open
	err   error
}

func (d *decoder) fail(format string, args ...any) {
	if d.err == nil {
		d.err = FrameError.Errorf(format, args...)
	}
	d.rest = nil
}

func (d *decoder) finish() error {
	if len(d.rest) > 0 {
		d.fail("%d bytes follow the last field", len(d.rest))
	}
	return d.err
}

func (d *decoder) take(n uint32) []byte {
	if int64(n) > int64(len(d.rest)) {
		d.fail("a field of %d bytes starts %d bytes from the end", n, len(d.rest))
		return nil
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

// unsigned reads a big-endian number of size bytes.
func (d *decoder) unsigned(size uint32) uint64 {
	var padded [8]byte
	copy(padded[8-size:], d.take(size))
	return binary.BigEndian.Uint64(padded[:])
}

func (d *decoder) uint8() uint8        { return uint8(d.unsigned(1)) }
func (d *decoder) uint16() uint16      { return uint16(d.unsigned(2)) }
func (d *decoder) uint32() uint32      { return uint32(d.unsigned(4)) }
func (d *decoder) uint64() uint64      { return d.unsigned(8) }
func (d *decoder) shortString() string { return string(d.take(uint32(d.uint8()))) }
func (d *decoder) sized() []byte       { return d.take(d.uint32()) }

// field fills v, by the rules given at [Method].
func (d *decoder) field(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(d.shortString())
	case reflect.Slice:
		v.SetBytes(bytes.Clone(d.sized()))
	case reflect.Map:
		v.Set(reflect.ValueOf(d.table()))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.field(v.Elem())
	case reflect.Struct:
		d.fields(v)
	default:
		v.SetUint(d.unsigned(uint32(v.Type().Size())))
	}
}

func (d *decoder) fields(v reflect.Value) {
	var bits, mask uint8 // mask is zero unless the previous field was a bit
	for i := range v.NumField() {
		f := v.Field(i)
		if f.Kind() != reflect.Bool {
			d.field(f)
			mask = 0
			continue
		}
		if mask <<= 1; mask == 0 {
			bits, mask = d.uint8(), 1
		}
		f.SetBool(bits&mask != 0)
	}
}
