package main

import (
	"bufio"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
)

func inUTF16(order binary.AppendByteOrder, text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

// withQueue runs a test in a bubble, whose clock keeps a slow machine from looking like a slow pipe.
// published returns what has reached the topic t since it was last called.
func withQueue(t *testing.T, test func(t *testing.T, url string, published func() []string)) {
	synctest.Test(t, func(t *testing.T) {
		url := newDatabase(t)
		bus := busOn(t, url)
		puller, err := mq.Topic[string]("t").Pull(bus, mq.WithGroup("g"))
		require.NoError(t, err)
		test(t, url, func() []string {
			require.NoError(t, bus.Publish("t", "last"))
			return receiveUntil(t, puller, "last")
		})
	})
}

func TestLinesAsPeopleSaveThem(t *testing.T) {
	withQueue(t, func(t *testing.T, url string, published func() []string) {
		const text = "café\r\n\r\n語 😀"
		for name, input := range map[string]string{
			"UTF-8":    text,
			"BOM":      "\ufeff" + text,
			"UTF-16LE": inUTF16(binary.LittleEndian, "\ufeff"+text),
			"UTF-16BE": inUTF16(binary.BigEndian, "\ufeff"+text),
		} {
			succeed(t, input, "publish", "-url", url, "t")
			assert.Equal(t, []string{"café", "語 😀"}, published(), name)
		}
		succeed(t, "\"a\"\n  \t\r\n\n\"b\"\n ", "publish", "-url", url, "-as-json", "t")
		assert.Equal(t, []string{"a", "b"}, published())
	})
}

func TestAWrongLinePublishesNothing(t *testing.T) {
	withQueue(t, func(t *testing.T, url string, published func() []string) {
		good := strings.Repeat("\"a\"\n", 2*batchLines)
		for _, c := range []struct{ flag, input, cause string }{
			{"-as-json", good + "{\n" + good, "line 1025: not JSON"},
			{"-as-json", good + "\"caf\xe9\"\n", "line 1025: not UTF-8"},
			{"-json", "\ufeff" + good + "caf\xe9\n", "line 1025: not UTF-8"},
			{"-json", inUTF16(binary.LittleEndian, good), "line 1: not text"},
			{"-json", good + strings.Repeat("x", maxLine+3), "line 1025 is over the limit"},
		} {
			r := execute(t, c.input, "publish", "-url", url, c.flag, "t")
			assert.Equal(t, exitFailure, r.code)
			assert.Contains(t, r.stderr, c.cause)
			assert.Empty(t, r.stdout)
		}
		cut := io.MultiReader(strings.NewReader("a\nhalf of a li"), iotest.ErrReader(io.ErrUnexpectedEOF))
		assert.Equal(t, exitFailure, executeOn(t, cut, "publish", "-url", url, "t").code)
		assert.Empty(t, published())
	})
}

func TestAFileIsCheckedToItsEndFromWhereItStands(t *testing.T) {
	withQueue(t, func(t *testing.T, url string, published func() []string) {
		publishFile := func(rest string) result {
			const header = "read by another program \xff\n"
			path := filepath.Join(t.TempDir(), "lines")
			require.NoError(t, os.WriteFile(path, []byte(header+rest), 0o600))
			file, err := os.Open(path)
			require.NoError(t, err)
			defer file.Close()
			_, err = file.Seek(int64(len(header)), io.SeekStart)
			require.NoError(t, err)
			return executeOn(t, file, "publish", "-url", url, "t")
		}
		line := strings.Repeat("x", 1<<20) + "\n"
		assert.Contains(t, publishFile(strings.Repeat(line, precheckBytes>>20+1)+"\xe9").stderr, "line 66: not UTF-8")
		assert.Zero(t, publishFile("a\nb").code)
		assert.True(t, assert.ObjectsAreEqual([]string{"a", "b"}, published()))
	})
}

func TestAPipeThatStaysOpenIsPublishedAsItComes(t *testing.T) {
	withQueue(t, func(t *testing.T, url string, published func() []string) {
		stdin, feed := io.Pipe()
		output, stdout := io.Pipe()
		var stderr strings.Builder
		code := make(chan int)
		go func() { code <- run(t.Context(), []string{"mq", "publish", "-url", url, "t"}, stdin, stdout, &stderr) }()
		ids := bufio.NewScanner(output)
		for _, lines := range []string{"one\n", "two\n", "three\n\xe9\n"} {
			_, err := io.WriteString(feed, lines)
			require.NoError(t, err)
			assert.Contains(t, nextLine(t, ids), `{"id":`)
		}
		assert.Equal(t, exitFailure, <-code)
		assert.Regexp(t, `line 4: not UTF-8.*published before that: 3`, stderr.String())
		assert.Equal(t, []string{"one", "two", "three"}, published())
	})
}

func TestJSONReachesAGoHandler(t *testing.T) {
	url := newDatabase(t)
	orders, err := mq.Topic[order]("orders").Pull(busOn(t, url), mq.WithGroup("g"))
	require.NoError(t, err)
	succeed(t, "{\"ID\":7}\n{\"ID\":9}\n", "publish", "-url", url, "-as-json", "-type", "main.order", "orders")
	assert.Equal(t, []order{{7}}, receiveUntil(t, orders, order{9}))
}
