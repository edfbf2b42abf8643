package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThePageShowsDepth(t *testing.T) {
	t.Parallel()
	c := startService(t, t.TempDir()).dial(t)
	c.createTopic(t)
	c.must(t, "POST "+messages+"/batch", `[{"message":"a"},{"message":"b"},{"message":"c"}]`)
	require.Len(t, c.waiting(t), 3)

	body, err := c.do("GET /debug/mq?json", "")
	require.NoError(t, err)
	type row struct {
		Name  string
		Depth int
	}
	var page struct{ Subscriptions []row }
	require.NoError(t, json.Unmarshal(body, &page))
	assert.Contains(t, page.Subscriptions, row{"serve:t/s", 3})
}

func TestThePageNeedsFlagsForValuesAndActions(t *testing.T) {
	t.Parallel()
	const (
		letters = "GET /debug/mq?json=letters"
		pause   = "POST /debug/mq?action=pause&subscription=serve:t/s"
	)
	dir := t.TempDir()
	p := startService(t, dir)
	c := p.dial(t)
	c.createTopic(t)
	require.NoError(t, c.publish("private"))
	msgs, err := c.read("timeout=30s")
	require.NoError(t, err)
	require.Len(t, msgs, 1)
	c.must(t, "POST "+subscriber+"/messages/"+msgs[0].ID+"/nack", `{"reject":true}`)

	body, err := c.do(letters, "")
	require.NoError(t, err)
	assert.Contains(t, string(body), msgs[0].ID)
	assert.NotContains(t, string(body), "private")
	_, err = c.do(pause, "")
	requireStatus(t, http.StatusForbidden, err)
	p.terminate(t)

	c = startService(t, dir, "-page-values", "-page-actions").dial(t)
	body, err = c.do(letters, "")
	require.NoError(t, err)
	assert.Contains(t, string(body), "private")
	c.must(t, pause, "")
}

func TestAScrapeCountsPublishes(t *testing.T) {
	t.Parallel()
	c := startService(t, t.TempDir(), "-metrics").dial(t)
	c.createTopic(t)
	require.NoError(t, c.publish("a"))
	c.must(t, "POST "+messages+"/batch", `[{"message":"b"},{"message":"c"}]`)
	assert.Equal(t, []string{"a", "b", "c"}, c.waiting(t))

	for _, path := range []string{"/metrics", "/prometheus/metrics"} {
		body, err := c.do("GET "+path, "")
		require.NoError(t, err)
		parser := expfmt.NewTextParser(model.LegacyValidation)
		families, err := parser.TextToMetricFamilies(bytes.NewReader(body))
		require.NoError(t, err)
		sent := families["messaging_client_sent_messages_total"].GetMetric()
		require.Len(t, sent, 1, path)
		assert.InDelta(t, 3, sent[0].GetCounter().GetValue(), 0, path)
	}
}

func TestMetricsAreOffUnlessAskedFor(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{nil, {"-config", "config.yaml", "-metrics=false"}} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte("metric: {enable: true}"), 0o600))
		_, err := startService(t, dir, args...).dial(t).do("GET /metrics", "")
		requireStatus(t, http.StatusNotFound, err)
	}
}

func TestThePageAndMetricsAreGuarded(t *testing.T) {
	t.Parallel()
	const token = "0123456789abcdef"
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "token"), []byte(token), 0o600))
	c := startService(t, dir, "-metrics", "-token-file", "token").dial(t)

	const bearer = "Authorization: Bearer " + token + "\r\n"
	for _, line := range []string{"GET /debug/mq", "GET /debug/mq?json", "GET /metrics", "GET /prometheus/metrics"} {
		for header, status := range map[string]int{
			"": http.StatusUnauthorized, bearer + "Sec-Fetch-Site: cross-site\r\n": http.StatusForbidden,
		} {
			c.header = header
			_, err := c.do(line, "")
			requireStatus(t, status, err)
		}
		c.header = bearer
		c.must(t, line, "")
	}
	c.header = "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(":"+token)) + "\r\n"
	c.must(t, "GET /debug/mq?json", "")
}
