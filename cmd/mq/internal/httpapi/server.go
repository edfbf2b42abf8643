package httpapi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
)

const (
	headerTimeout  = 10 * time.Second
	readTimeout    = 30 * time.Second
	writeTimeout   = maxWait + 30*time.Second
	idleTimeout    = 2 * time.Minute
	maxHeader      = 32 << 10
	maxConnections = 10_000
)

// ErrNeedsToken says that an address is open to other machines.
var ErrNeedsToken = errors.New("any address but loopback needs a token")

// Listen listens on an address, which must be loopback unless the service has a token.
func Listen(address string, hasToken bool) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if !hasToken && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("listening on %s: %w", address, ErrNeedsToken)
	}
	return net.ListenTCP("tcp", resolved)
}

// Serve serves until ctx ends, and then gives the requests under way up to grace to finish.
func Serve(ctx context.Context, l net.Listener, h http.Handler, grace time.Duration, log *slog.Logger) error {
	server := &http.Server{
		Handler: h, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn), MaxHeaderBytes: maxHeader,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(netutil.LimitListener(l, maxConnections)) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	if err := server.Shutdown(ctx); err != nil {
		log.Warn("cut off requests that had not finished", "after", grace)
	}
	return nil
}
