// Sse is a chat server on server-sent events, with a subscription for each client. A client that
// falls behind is evicted, and holds nobody up.
//
//	go run ./examples/sse
//	curl -N http://127.0.0.1:8080/rooms/lobby
//	curl -d hello http://127.0.0.1:8080/rooms/lobby
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mq/mq"
)

func main() {
	port := flag.Int("port", 8080, "the port to listen on, on loopback")
	flag.Parse()
	listener, err := listen(*port)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listening on http://%v/rooms/lobby", listener.Addr())
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	m := mq.NewMQ()
	err = errors.Join(serve(ctx, listener, m), m.Close())
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// listen stays on loopback, since the chat asks nobody who they are.
func listen(port int) (net.Listener, error) {
	return net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
}

// serve runs the chat until ctx ends, which ends its streams too.
func serve(ctx context.Context, listener net.Listener, m *mq.MQ) error {
	g, ctx := errgroup.WithContext(ctx)
	server := &http.Server{
		Handler:      newChat(m),
		ReadTimeout:  10 * time.Second,
		WriteTimeout: 20 * time.Second,
		BaseContext:  func(net.Listener) context.Context { return ctx },
	}
	g.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	g.Go(func() error {
		<-ctx.Done()
		return server.Shutdown(context.Background()) // each read and write has its own deadline
	})
	return g.Wait()
}
