package mqdebug

import (
	"reflect"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mq/mq/internal/valuetext"
)

// The most bytes that are shown of a text.
const (
	maxLabel = 255
	maxError = 1 << 10
	maxValue = 4 << 10
)

// label prepares a name, topic, key or id for showing.
func label(s string) string { return clip(s, maxLabel) }

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return clip(valuetext.Ask(func() string { return err.Error() }), maxError)
}

func valueText(v reflect.Value) string {
	return clip(valuetext.Style{Limit: maxValue}.Text(v), maxValue)
}

// clip cuts s to limit bytes, and writes as escapes what JSON cannot hold or what would mislead the
// eye: stray bytes, control characters, and marks that reverse the text.
func clip(s string, limit int) string {
	var b strings.Builder
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		char := s[i : i+size]
		if i += size; i > limit {
			return b.String() + "…"
		}
		if r == utf8.RuneError && size == 1 || unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r) {
			char = strings.Trim(strconv.QuoteToASCII(char), `"`)
		}
		b.WriteString(char)
	}
	return b.String()
}
