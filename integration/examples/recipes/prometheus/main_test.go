package main

import (
	"context"
	"maps"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestScrape(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- run(ctx, listener) }()
	defer func() { stop(); assert.NoError(t, <-ended) }()

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		response, err := http.Get("http://" + listener.Addr().String() + "/metrics")
		require.NoError(t, err)
		defer response.Body.Close()
		parser := expfmt.NewTextParser(model.LegacyValidation)
		families, err := parser.TextToMetricFamilies(response.Body)
		require.NoError(t, err)

		require.ElementsMatch(t, []string{
			"messaging_client_sent_messages_total", "messaging_client_consumed_messages_total",
			"messaging_client_operation_duration_seconds", "messaging_process_duration_seconds",
			"mq_message_outcomes_total", "mq_backlog_wait_seconds", "mq_backlog_depth", "mq_backlog_in_flight",
			"mq_backlog_delayed", "mq_backlog_size_bytes", "mq_workers", "mq_dead_letters", "target_info",
		}, slices.Collect(maps.Keys(families)))
		outcomes := make(map[string]float64)
		for _, series := range families["mq_message_outcomes_total"].GetMetric() {
			labels := make(map[string]string)
			for _, label := range series.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			assert.Equal(t, "shipping", labels["messaging_destination_subscription_name"])
			outcomes[labels["mq_outcome"]] = series.GetCounter().GetValue()
		}
		assert.GreaterOrEqual(t, outcomes["acknowledged"], 9.0)
		assert.GreaterOrEqual(t, outcomes["retried"], 1.0)
	}, 30*time.Second, 50*time.Millisecond)
}
