package mqdebug

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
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
	return clip(ask(func() string { return err.Error() }), maxError)
}

// ask calls users' code, and says so if it panics.
func ask(text func() string) (s string) {
	defer func() {
		if cause := recover(); cause != nil {
			s = fmt.Sprintf("(showing this panicked with a %T)", cause)
		}
	}()
	return text()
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
