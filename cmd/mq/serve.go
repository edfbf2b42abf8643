package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime"
	"strings"

	"github.com/urfave/cli/v3"
	"golang.org/x/text/transform"

	"github.com/mq/mq/cmd/mq/internal/config"
	"github.com/mq/mq/cmd/mq/internal/httpapi"
	"github.com/mq/mq/cmd/mq/internal/service"
	"github.com/mq/mq/driver/sqldb"
)

const (
	minToken = 16
	// The service keeps so little that the collector would run every thousand requests. It counts this
	// many untouched bytes as live, which spaces its runs out at a fixed cost, unlike a higher GOGC.
	gcHeadroom = 32 << 20
)

func serveCommand() *cli.Command {
	return &cli.Command{
		Name:  "serve",
		Usage: "serve durable queues over HTTP",
		Description: "Clients of blockqueue v0.1.1 work against it, and GET /openapi.yaml describes its routes.\n" +
			"Any address but loopback needs a bearer token, from $MQ_TOKEN or -token-file.\n" +
			"SIGTERM or Ctrl-C lets the requests under way finish. Flags win over the config file.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "listen", Usage: "`HOST:PORT` to listen on", Value: config.Default().Listen},
			urlFlag("`URL` of the database: sqlite:FILE or postgres://"),
			&cli.StringFlag{Name: "config", Usage: "read blockqueue's config.yaml from `FILE`", TakesFile: true},
			&cli.StringFlag{Name: "token-file", Usage: "read the bearer token from `FILE`", TakesFile: true},
			&cli.BoolFlag{Name: "metrics", Usage: "serve Prometheus metrics at /metrics"},
			&cli.BoolFlag{Name: "page-values", Usage: "show dead letters' values on the live page, /debug/mq"},
			&cli.BoolFlag{Name: "page-actions", Usage: "let the live page redrive, discard, pause and resume"},
		},
		ArgValidator: noArguments,
		Action:       serve,
	}
}

func serve(ctx context.Context, cmd *cli.Command) (err error) {
	cfg, err := configOf(cmd)
	if err != nil {
		return usageError{err}
	}
	token, err := tokenOf(cmd)
	if err != nil {
		return usageError{err}
	}
	listener, err := httpapi.Listen(cfg.Listen, token != "")
	if errors.Is(err, httpapi.ErrNeedsToken) {
		return misuse(cmd, "%w, from $MQ_TOKEN or -token-file", err)
	} else if _, malformed := errors.AsType[*net.AddrError](err); malformed {
		return misuse(cmd, "-listen: %w", err)
	} else if err != nil {
		return err
	}
	defer listener.Close()

	log := loggerOf(cmd, cfg)
	metrics, busOptions, err := newMetrics(cfg.Metrics, log)
	if err != nil {
		return err
	}
	store, err := openStore(ctx, cmd, cfg.URL)
	if err != nil {
		return err
	}
	queues, err := service.Open(ctx, store, log, busOptions...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, queues.Close()) }()
	defer context.AfterFunc(ctx, queues.Drain)()

	defer runtime.KeepAlive(make([]byte, gcHeadroom))

	routes := append(httpapi.Routes(queues, log), httpapi.WatchRoutes(pageOf(cmd, queues.Bus()), metrics)...)
	handler := httpapi.Guard(token, httpapi.Router(routes))
	log.Info("serving", "address", "http://"+listener.Addr().String())
	return httpapi.Serve(ctx, listener, handler, cfg.Shutdown, log)
}

func openStore(ctx context.Context, cmd *cli.Command, url string) (*sqldb.DB, error) {
	if !strings.HasPrefix(url, "sqlite:") && !strings.HasPrefix(url, "postgres") {
		return nil, misuse(cmd, `the service needs a database, whose URL begins with "sqlite:" or "postgres://"`)
	}
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	return sqldb.Open(ctx, url, sqldb.WithLease(service.Lease))
}

// configOf combines the config file and the flags. It names the keys that it cannot honour on
// standard error, where no logging level hides them.
func configOf(cmd *cli.Command) (cfg config.Config, err error) {
	cfg = config.Default()
	if path := cmd.String("config"); cmd.IsSet("config") {
		if cfg, err = config.Load(path); err != nil {
			return cfg, err
		}
		for _, ignored := range cfg.Ignored {
			fmt.Fprintf(cmd.Root().ErrWriter, "mq: %s: %q is not honoured: %s\n", path, ignored.Key, ignored.Why)
		}
	}
	if cmd.IsSet("listen") {
		cfg.Listen = cmd.String("listen")
	}
	if cmd.IsSet("metrics") {
		cfg.Metrics = cmd.Bool("metrics")
	}
	if cmd.IsSet("url") {
		cfg.URL = cmp.Or(cmd.String("url"), cfg.URL)
	}
	return cfg, nil
}

// tokenOf returns the bearer token, or "" if none is given. No flag takes it, since other users of
// the machine can see a command line.
func tokenOf(cmd *cli.Command) (string, error) {
	token := os.Getenv("MQ_TOKEN")
	if cmd.IsSet("token-file") {
		content, err := os.ReadFile(cmd.String("token-file"))
		if err == nil {
			token, _, err = transform.String(toUTF8(), string(content))
		}
		if err != nil {
			return "", err
		}
	} else if token == "" {
		return "", nil
	}
	token = strings.TrimSpace(token)
	if len(token) < minToken || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("the token must be %d or more ASCII characters without spaces; \"openssl rand -hex 16\" makes one", minToken)
	}
	return token, nil
}

func loggerOf(cmd *cli.Command, cfg config.Config) *slog.Logger {
	to, options := cmd.Root().ErrWriter, &slog.HandlerOptions{Level: cfg.LogLevel}
	if cfg.LogStdout {
		to = cmd.Root().Writer
	}
	if cfg.LogJSON {
		return slog.New(slog.NewJSONHandler(to, options))
	}
	return slog.New(slog.NewTextHandler(to, options))
}
