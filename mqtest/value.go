package mqtest

import (
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/mq/mq/internal/valuetext"
)

const (
	valueWidth = 400 // bytes, after which a value is cut short
	textWidth  = 120 // characters of any other text
)

// showValue gives a value's type and content.
func showValue(value any) string {
	content := valuetext.Style{Limit: valueWidth, Private: true}.Text(reflect.ValueOf(value))
	if len(content) > valueWidth {
		content = strings.ToValidUTF8(content[:valueWidth], "") + "…"
	}
	if content == fmt.Sprintf("(%T)", value) { // a live object, of which only the type is shown
		return content
	}
	if !strings.HasPrefix(content, "{") {
		return fmt.Sprintf("%T(%s)", value, content)
	}
	return fmt.Sprintf("%T%s", value, content)
}

func clip(text string) string {
	if utf8.RuneCountInString(text) <= textWidth {
		return text
	}
	return fmt.Sprintf("%.*s…", textWidth, text)
}
