package mqtest

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mq/mq/internal/deepcopy"
)

const (
	valueWidth = 400 // bytes, after which a value is cut short
	valueDepth = 8
	textWidth  = 120 // characters of one string
)

// showValue gives a value's type and content. Unlike fmt, it follows nested pointers, survives
// cycles, and stays short however large the value is.
func showValue(value any) string {
	var w valueWriter
	w.write(reflect.ValueOf(value), 0)
	if content := w.String(); !strings.HasPrefix(content, "{") {
		return fmt.Sprintf("%T(%s)", value, content)
	}
	return fmt.Sprintf("%T%s", value, &w)
}

type valueWriter struct{ strings.Builder }

func (w *valueWriter) write(v reflect.Value, depth int) {
	switch kind := v.Kind(); {
	case !v.IsValid() || (kind == reflect.Pointer || kind == reflect.Interface) && v.IsNil():
		w.WriteString("nil")
	case depth > valueDepth:
		w.WriteString("…")
	case describesItself(v):
		w.WriteString(clip(fmt.Sprint(v.Interface())))
	case kind == reflect.Pointer && depth > 0 && deepcopy.For(reflect.ArrayOf(1, v.Type())).Flat():
		fmt.Fprintf(w, "(%v)", v.Type()) // a handle, to whose target the program may be writing
	case kind == reflect.Pointer || kind == reflect.Interface:
		w.write(v.Elem(), depth+1)
	case kind == reflect.String:
		fmt.Fprintf(w, "%q", clip(v.String()))
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		fmt.Fprintf(w, "%q", clip(string(v.Bytes())))
	case kind == reflect.Struct:
		w.list(v.NumField(), func(i int) {
			w.WriteString(v.Type().Field(i).Name + ": ")
			w.write(v.Field(i), depth+1)
		})
	case kind == reflect.Slice || kind == reflect.Array:
		w.list(v.Len(), func(i int) { w.write(v.Index(i), depth+1) })
	case kind == reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, compareKeys)
		w.list(len(keys), func(i int) {
			w.write(keys[i], depth+1)
			w.WriteString(": ")
			w.write(v.MapIndex(keys[i]), depth+1)
		})
	default:
		fmt.Fprint(w, v)
	}
}

func (w *valueWriter) list(n int, element func(i int)) {
	w.WriteString("{")
	for i := range n {
		if i > 0 {
			w.WriteString(", ")
		}
		if w.Len() > valueWidth {
			fmt.Fprintf(w, "… %d more", n-i)
			break
		}
		element(i)
	}
	w.WriteString("}")
}

func describesItself(v reflect.Value) bool {
	return v.CanInterface() && (v.Type().Implements(reflect.TypeFor[fmt.Stringer]()) || v.Type().Implements(reflect.TypeFor[error]()))
}

// compareKeys orders the usual keys of a map.
func compareKeys(a, b reflect.Value) int {
	if a.CanInt() {
		return cmp.Compare(a.Int(), b.Int())
	}
	return cmp.Compare(a.String(), b.String())
}

func clip(text string) string {
	if utf8.RuneCountInString(text) <= textWidth {
		return text
	}
	return fmt.Sprintf("%.*s…", textWidth, text)
}
