package main

import (
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/urfave/cli/v3"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/mq/mq"
	"github.com/mq/mq/mqdebug"
	"github.com/mq/mq/otelmq"
)

func pageOf(cmd *cli.Command, bus *mq.MQ) http.Handler {
	var opts []mqdebug.Option
	if cmd.Bool("page-values") {
		opts = append(opts, mqdebug.WithValues())
	}
	if cmd.Bool("page-actions") {
		opts = append(opts, mqdebug.WithActions())
	}
	return mqdebug.Handler(bus, opts...)
}

// newMetrics returns the handler of scrapes, and the options that make a bus feed it. The exporter
// works only during a scrape, so there is nothing to flush or stop.
func newMetrics(enabled bool, log *slog.Logger) (http.Handler, []mq.Option, error) {
	if !enabled {
		return nil, nil, nil
	}
	registry := prometheus.NewRegistry()
	exporter, err := otelprom.New(otelprom.WithRegisterer(registry))
	if err != nil {
		return nil, nil, err
	}
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter))
	scrapes := promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelError)})
	return scrapes, []mq.Option{otelmq.Instrument(otelmq.WithMeterProvider(meters))}, nil
}
