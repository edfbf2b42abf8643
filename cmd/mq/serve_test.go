package main

import (
	"encoding/binary"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func requireStatus(t *testing.T, status int, err error) {
	t.Helper()
	refusal, _ := errors.AsType[statusError](err)
	require.Equal(t, status, refusal.status, "%v", err)
}

func TestSIGTERMDrains(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := startService(t, dir)
	reader, publisher := p.dial(t), p.dial(t)
	reader.createTopic(t)

	// The interim reply shows that the server has begun the publish.
	const body = `{"message":"under way"}`
	publisher.header = "Expect: 100-continue\r\n"
	request := publisher.format("POST "+messages, body)
	_, err := publisher.conn.Write(request[:len(request)-len(body)])
	require.NoError(t, err)
	_, err = publisher.reply()
	requireStatus(t, http.StatusContinue, err)

	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	_, err = reader.replies.ReadByte()
	require.Error(t, err, "an idle connection is closed")
	_, err = publisher.conn.Write([]byte(body))
	require.NoError(t, err)
	_, err = publisher.reply()
	require.NoError(t, err)
	require.NoError(t, p.Wait())

	assert.Equal(t, []string{"under way"}, startService(t, dir).dial(t).waiting(t))
}

func TestADeletedDatabaseIsUnavailable(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := startService(t, dir).dial(t)
	c.createTopic(t)
	require.NoError(t, os.Remove(filepath.Join(dir, "mq.db")))

	requireStatus(t, http.StatusServiceUnavailable, c.publish("a"))
	_, err := c.do("GET /health", "")
	requireStatus(t, http.StatusServiceUnavailable, err)
	_, err = c.read("timeout=1ms")
	requireStatus(t, http.StatusServiceUnavailable, err)
}

func TestConfigAndToken(t *testing.T) {
	t.Parallel()
	const token = "0123456789abcdef"
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "token"), []byte(inUTF16(binary.LittleEndian, "\ufeff"+token+"\r\n")), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.yaml"),
		[]byte("http: {port: 0}\nlogging: {type: json}\nsqlite: {db_name: '100% sure?', cache_size: 1}\nmetric: {enable: true}\n"), 0o600))

	p := launch(t, "mq", dir, "serve", "-config", "config.yaml", "-token-file", "token")
	assert.Contains(t, p.said.String(), `"sqlite.cache_size" is not honoured`)
	assert.Contains(t, p.said.String(), `"msg":"serving"`)
	assert.FileExists(t, filepath.Join(dir, "100% sure?"))

	c := p.dial(t)
	_, err := c.do("GET /health", "")
	requireStatus(t, http.StatusUnauthorized, err)
	c.header = "Authorization: Bearer " + token + "\r\n"
	c.must(t, "GET /health", "")
	c.must(t, "GET /prometheus/metrics", "")
	p.terminate(t)
}
