package middleware_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/middleware"
)

func TestCorrelateCarriesAnIDDownAChain(t *testing.T) {
	request := middleware.WithCorrelationID(t.Context(), "request")
	for want, first := range map[string]struct {
		ctx context.Context
		opt mq.PublishOption
	}{
		"own":     {t.Context(), mq.WithID("own")},
		"request": {request, mq.WithID("own")},
		"header":  {request, mq.WithHeader(middleware.CorrelationHeader, "header")},
	} {
		b := newBus(t, mq.WithMiddleware(middleware.Correlate), mq.WithPublishMiddleware(middleware.CorrelatePublish))
		var seen [][2]string
		b.subscribe("t", func(ctx context.Context, msg mq.Message[int]) error {
			seen = append(seen, [2]string{middleware.CorrelationID(ctx), msg.Header(middleware.CorrelationHeader)})
			switch msg.Value {
			case 1:
				return b.PublishContext(ctx, "t", 2)
			case 2:
				return mq.Topic[int]("t").PublishBatch(ctx, b.MQ, []int{3})
			}
			return nil
		})
		require.NoError(t, b.PublishContext(first.ctx, "t", 1, first.opt))
		b.settle()
		require.Equal(t, [][2]string{{want, want}, {want, want}, {want, want}}, seen)
	}
}

func TestCorrelateFallsBackOnTheMessagesID(t *testing.T) {
	b, seen := newBus(t, mq.WithMiddleware(middleware.Correlate)), ""
	b.subscribe("t", func(ctx context.Context, _ int) { seen = middleware.CorrelationID(ctx) })
	b.publish(1, mq.WithID("own"))
	b.settle()
	require.Equal(t, "own", seen)
}
