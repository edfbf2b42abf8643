package config

import (
	"encoding/binary"
	"log/slog"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parse(text string) (Config, error) { return Parse(strings.NewReader(text)) }

func TestAFileAsPeopleSaveIt(t *testing.T) {
	content, err := os.ReadFile("testdata/config.yaml")
	require.NoError(t, err)
	plain := string(content)
	wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+plain)))
	require.NoError(t, err)

	want := Config{
		Listen: "127.0.0.1:9090", URL: "sqlite:données.db", Shutdown: 5 * time.Second, LogLevel: slog.LevelWarn, LogJSON: true,
		Metrics: true,
		Ignored: []Ignored{
			{"sqlite.busy_timeout", notTuning},
			{"write_buffer.batch_size", noBuffer}, {"write_buffer.flush_interval", noBuffer},
		},
	}
	for name, text := range map[string]string{
		"plain":            plain,
		"BOM":              "\ufeff" + plain,
		"CRLF":             strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16":           string(wide),
		"quoted":           regexp.MustCompile(`: (.+)`).ReplaceAllString(plain, `: "$1"`),
		"commented":        strings.ReplaceAll(plain, "\n", " # why\n"),
		"document markers": "---\n" + plain + "---\n",
		"other spellings":  strings.NewReplacer("true", "Yes", "warning", "WARN").Replace(plain),
		"empty section":    plain + "pgsql:\n",
		"anchor":           strings.Replace(strings.Replace(plain, "true", "&on true", 1), "enable: true", "enable: *on", 1),
	} {
		got, err := parse(text)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestAnErrorNamesItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		"http:\n  port: 80,80":                  `line 2: http.port: "80,80" is not a port`,
		"http:\n  port: 65536":                  "http.port",
		"http:\n  port: [1]":                    "http.port: expected a single value",
		"http:\n  port:8080":                    "line 2: http: expected indented keys",
		"http:\n\tport: 1":                      "indented with spaces",
		"http:\n  port: 1\n  port: 2":           `"port" already defined`,
		"http:\n  shutdown: 30":                 "with its unit",
		"http:\n  driver: turso":                "turso is not supported",
		"http:\n  driver: pgsql":                "no pgsql section",
		"logging:\n  level: loud":               "not one of debug, error, info",
		"sqlite:\n  db_name: caf\xe9":           "UTF-8",
		"http:\n  port: 1\n---\nhttp:\n  a: 1":  "several documents",
		"# " + strings.Repeat("x", maxSize+100): "over the limit",
	} {
		_, err := parse(text)
		assert.ErrorContains(t, err, cause)
	}
}

func TestPostgres(t *testing.T) {
	c, err := parse("http: {driver: pgsql, prot: 1}\nextra: 1\nsqlite: {db_name: a}\n" +
		"pgsql: {host: db, port: '5433', username: u, password: 'p @/?#&+', name: 007, max_open_conns: 9}")
	require.NoError(t, err)
	u, err := url.Parse(c.URL)
	require.NoError(t, err)
	assert.Equal(t, url.Values{"host": {"db"}, "port": {"5433"}, "user": {"u"}, "password": {"p @/?#&+"}, "dbname": {"007"}}, u.Query())
	assert.Equal(t, []Ignored{
		{"extra", unknown}, {"http.prot", unknown}, {"pgsql.max_open_conns", notTuning}, {"sqlite.db_name", "http.driver is pgsql"},
	}, c.Ignored)
}
