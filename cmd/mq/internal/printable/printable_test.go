package printable_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/cmd/mq/internal/printable"
)

func TestControlsAreEscaped(t *testing.T) {
	var out strings.Builder
	fmt.Fprint(printable.Writer(&out), "é 語\x1b[2J\r\x7f\u009b\u202e\x9b\n")
	assert.Equal(t, `é 語\u001b[2J\u000d\u007f\u009b\u202e`+"\ufffd\n", out.String())
}

func TestJSONKeepsItsMeaning(t *testing.T) {
	const text = "\\\x7f\u009b\u202e\U000e0041😀"
	var out strings.Builder
	require.NoError(t, json.NewEncoder(printable.Writer(&out)).Encode(text))
	assert.NotContains(t, out.String(), "\U000e0041")

	var back string
	require.NoError(t, json.Unmarshal([]byte(out.String()), &back))
	assert.Equal(t, text, back)
}
