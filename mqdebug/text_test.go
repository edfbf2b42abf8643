package mqdebug

import (
	"io/fs"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
)

func TestALongValueIsCutBetweenCharacters(t *testing.T) {
	assert.Equal(t, `"`+strings.Repeat("é", maxValue/2-1)+"…", valueText(reflect.ValueOf(strings.Repeat("é", 1<<20))))
}

func TestTextsShowWhatIsThere(t *testing.T) {
	assert.Equal(t, `é\xff\x00\u202e"\`+"\n", label("é\xff\x00\u202e\"\\\n"))
	assert.Equal(t, "a…", clip("aé", 2))
	assert.Equal(t, "aé", clip("aé", 3))
	assert.Contains(t, errorText((*fs.PathError)(nil)), "panicked")
}

func FuzzClip(f *testing.F) {
	f.Add("é\xff\x00\u202e", uint8(4))
	f.Fuzz(func(t *testing.T, s string, limit uint8) {
		text := clip(s, int(limit))
		assert.True(t, utf8.ValidString(text))
		assert.LessOrEqual(t, len(text), len(`\x00`)*int(limit)+len("…"))
	})
}
