// Command prometheus keeps a bus busy and serves its metrics for Prometheus to scrape.
//
//	go run ./integration/examples/recipes/prometheus
//	curl localhost:9464/metrics
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/mq/mq"
	"github.com/mq/mq/otelmq"
)

const orderPaid mq.Topic[int] = "orders.paid"

func main() {
	addr := flag.String("addr", "localhost:9464", "where to serve /metrics")
	flag.Parse()
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("serving http://%s/metrics until interrupted", listener.Addr())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err = run(ctx, listener)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, listener net.Listener) (err error) {
	registry := prometheus.NewRegistry()
	exporter, err := otelprom.New(otelprom.WithRegisterer(registry))
	if err != nil {
		return err
	}
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter))
	m := mq.NewMQ(otelmq.Instrument(otelmq.WithMeterProvider(meters)))
	defer func() { err = errors.Join(err, m.Close(), meters.Shutdown(context.Background())) }()

	if _, err := orderPaid.Subscribe(m, ship, mq.WithName("shipping"), mq.WithConcurrency(4)); err != nil {
		return err
	}

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()

	for order := 1; ; order++ {
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			return err
		case <-time.After(10 * time.Millisecond):
			if err := orderPaid.Publish(ctx, m, order); err != nil {
				return err
			}
		}
	}
}

// ship fails every tenth order once, so that there are retries to see.
func ship(_ context.Context, order mq.Message[int]) error {
	time.Sleep(20 * time.Millisecond)
	if order.Value%10 == 0 && order.Attempt == 1 {
		return errors.New("the carrier is busy")
	}
	return nil
}
