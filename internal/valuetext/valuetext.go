// Package valuetext shows users' values to people. Unlike fmt it follows nested pointers, survives
// cycles, keeps out of live objects, and stays short.
package valuetext

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/mq/mq/internal/deepcopy"
)

const (
	maxDepth    = 32
	maxElements = 100 // shown of one list or map
)

// A Style says how much of a value is shown.
type Style struct {
	Limit   int  // bytes
	Private bool // show unexported fields, and those tagged "-"
}

// Text shows the beginning of a value, in time that does not depend on its size. It leaves out what
// a LogValue or String method hides. A text that is cut short is a little longer than the limit, so
// that the caller can see that, and make the cut between characters.
func (s Style) Text(v reflect.Value) string {
	p := printer{Style: s}
	if v.Kind() == reflect.Pointer && !deepcopy.IsLive(v.Type()) {
		v = v.Elem()
	}
	p.value(v, 0)
	return p.String()
}

// Ask calls users' code, and says so if it panics.
func Ask(text func() string) (s string) {
	defer func() {
		if cause := recover(); cause != nil {
			s = fmt.Sprintf("(showing this panicked with a %T)", cause)
		}
	}()
	return text()
}

type printer struct {
	Style
	strings.Builder
}

func (p *printer) room() int { return max(0, p.Limit+utf8.UTFMax-p.Len()) }

func (p *printer) write(s string) { p.WriteString(s[:min(len(s), p.room())]) }

func (p *printer) quote(s string) { p.write(strconv.Quote(s[:min(len(s), p.room())])) }

func (p *printer) value(v reflect.Value, depth int) {
	switch {
	case depth > maxDepth:
		p.write("…")
	case !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface) && v.IsNil():
		p.write("nil")
	case v.Kind() == reflect.Interface && deepcopy.WritesOrCloses(v.Type()):
		p.typeName(v.Elem())
	case v.Kind() == reflect.Interface:
		p.value(v.Elem(), depth)
	case v.Type().Implements(reflect.TypeFor[context.Context]()):
		p.write("(context.Context)")
	case !p.ownText(v, depth):
		p.contents(v, depth)
	}
}

// ownText lets a type speak for itself, which may be how it keeps a secret.
func (p *printer) ownText(v reflect.Value, depth int) bool {
	receiver := v
	if v.CanAddr() && v.Kind() != reflect.Pointer {
		receiver = v.Addr()
	}
	if !receiver.CanInterface() || receiver.NumMethod() == 0 {
		return false
	}
	switch own := receiver.Interface().(type) {
	case slog.LogValuer:
		p.write(Ask(func() string { return own.LogValue().Resolve().String() }))
	case error:
		p.quote(Ask(own.Error))
	case fmt.Stringer:
		switch {
		case depth == 0 && v.Kind() == reflect.Struct && len(p.shownFields(v.Type())) > 0:
			return false // a message's String seldom gives all its fields
		case isLong(reflect.Indirect(v)) || v.Kind() == reflect.Pointer && deepcopy.IsLive(v.Type()):
			p.typeName(v)
		default:
			p.write(cmp.Or(Ask(own.String), `""`))
		}
	default:
		return false
	}
	return true
}

func isLong(v reflect.Value) bool {
	return (v.Kind() == reflect.Slice || v.Kind() == reflect.Array || v.Kind() == reflect.Map) && v.Len() > maxElements
}

func (p *printer) typeName(v reflect.Value) { p.write("(" + v.Type().String() + ")") }

func (p *printer) contents(v reflect.Value, depth int) {
	switch v.Kind() {
	case reflect.String:
		p.quote(v.String())
	case reflect.Pointer, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		if v.Kind() != reflect.Pointer || deepcopy.IsLive(v.Type()) {
			p.typeName(v)
		} else {
			p.value(v.Elem(), depth+1)
		}
	case reflect.Struct:
		fields := p.shownFields(v.Type())
		p.list("{", "}", len(fields), func(i int) {
			p.write(fields[i].Name + ": ")
			p.value(v.Field(fields[i].Index[0]), depth+1)
		})
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice && v.Type().Elem() == reflect.TypeFor[byte]() {
			p.write(strconv.Itoa(v.Len()) + " bytes ")
			p.quote(string(v.Bytes()[:min(v.Len(), p.room())]))
		} else {
			p.list("[", "]", v.Len(), func(i int) { p.value(v.Index(i), depth+1) })
		}
	case reflect.Map:
		p.entries(v, depth)
	default:
		p.write(fmt.Sprint(v))
	}
}

// list shows the first of n elements.
func (p *printer) list(open, end string, n int, element func(i int)) {
	p.write(open)
	for i := 0; i < n && p.room() > 0; i++ {
		if i > 0 {
			p.write(", ")
		}
		if i == maxElements {
			p.write("… " + strconv.Itoa(n-i) + " more")
			break
		}
		element(i)
	}
	p.write(end)
}

// entries shows a map sorted by key, or some of a large one.
func (p *printer) entries(v reflect.Value, depth int) {
	var entries [][2]reflect.Value
	for key, value := range v.Seq2() {
		if entries = append(entries, [2]reflect.Value{key, value}); len(entries) == maxElements {
			break
		}
	}
	slices.SortFunc(entries, func(a, b [2]reflect.Value) int { return compareKeys(a[0], b[0]) })
	p.list("{", "}", v.Len(), func(i int) {
		p.value(entries[i][0], depth+1)
		p.write(": ")
		p.value(entries[i][1], depth+1)
	})
}

func compareKeys(a, b reflect.Value) int {
	switch {
	case a.CanInt():
		return cmp.Compare(a.Int(), b.Int())
	case a.CanUint():
		return cmp.Compare(a.Uint(), b.Uint())
	default:
		return strings.Compare(a.String(), b.String()) // the same for all keys that are no strings
	}
}

func (s Style) shownFields(t reflect.Type) []reflect.StructField {
	var fields []reflect.StructField
	for f := range t.Fields() {
		visible := f.IsExported() || f.Anonymous && f.Type.Kind() == reflect.Struct && len(s.shownFields(f.Type)) > 0
		if s.Private || visible && f.Tag.Get("json") != "-" && f.Tag.Get("msgpack") != "-" {
			fields = append(fields, f)
		}
	}
	return fields
}
