// Bench times the bus on PostgreSQL beside River and watermill-sql, and on SQLite, and prints a
// Markdown table of medians. It is a module of its own, so that the peers stay out of users' builds.
//
//	POSTGRES_URL=… go run ./bench/driver/sqldb -rows 'end to end' -rounds 9
//	POSTGRES_URL=… go run ./bench/driver/sqldb latency
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/mq/mq/bench/internal/driverbench"
	"github.com/mq/mq/driver/sqldb"
)

type (
	row   = driverbench.Row
	order = driverbench.Order
)

const topic, group = driverbench.Topic, driverbench.Group

func main() {
	url := os.Getenv("POSTGRES_URL")
	if url == "" {
		log.Fatal("set POSTGRES_URL, as scripts/postgres shows")
	}
	if !slices.Equal(os.Args[1:], []string{"latency"}) {
		table(url).Main()
	} else if err := printLatencies(context.Background(), os.Stdout, url, 300, 1_000_000); err != nil {
		log.Fatal(err)
	}
}

func table(url string) driverbench.Table {
	return driverbench.Table{
		Subject: contender("mq", inSchema(url), openMQ),
		Peers:   []driverbench.Contender{contender("River", inSchema(url), openRiver), contender("Watermill", inSchema(url), openWatermill)},
		Others:  []driverbench.Contender{contender("mq on SQLite", inFile, openMQ)},
		Rows: append([]row{
			{Name: "publish, 1 publisher", Messages: 1000, Publishers: 1, Batch: 1},
			{Name: "publish, 100 publishers", Messages: 6000, Publishers: 100, Batch: 1},
			{Name: "publish, batches of 256", Messages: 20000, Publishers: 1, Batch: 256},
			{Name: "consume a backlog", Messages: 20000, Batch: 1000, Handlers: 1},
			{Name: "end to end, 100 publishers", Messages: 6000, Publishers: 100, Batch: 1, Handlers: 1},
			{Name: "end to end, batches of 256", Messages: 20000, Publishers: 1, Batch: 256, Handlers: 1},
		}, driverbench.SizeRows()...),
		Rounds: 5,
	}
}

// A client is one contender's way to a database. Nobody changes how PostgreSQL syncs its commits.
type client interface {
	driverbench.Client
	// unsettled returns 0 once the database knows that every message has been handled.
	unsettled(ctx context.Context) (int64, error)
}

func contender(name string, in database, open func(ctx context.Context, url string) (client, error)) driverbench.Contender {
	return driverbench.Contender{Name: name, Run: func(ctx context.Context, r row) (took time.Duration, err error) {
		err = in(func(url string) error {
			c, err := open(ctx, url)
			if err != nil {
				return err
			}
			took, err = r.Time(ctx, c, func() (bool, error) {
				left, err := c.unsettled(ctx)
				return left == 0, err
			})
			return err
		})
		return took, err
	}}
}

type mqClient struct {
	driverbench.Client
	db *sqldb.DB
}

func openMQ(ctx context.Context, url string) (client, error) {
	db, err := sqldb.Open(ctx, url)
	if err != nil {
		return nil, err
	}
	bus, err := driverbench.OpenBus(ctx, db)
	return mqClient{bus, db}, err
}

func (c mqClient) unsettled(ctx context.Context) (int64, error) {
	queues, err := c.db.Queues(ctx, group)
	if err != nil {
		return 0, err
	}
	return queues[0].Messages, nil
}

// A database gives use the URL of an empty one, which it removes afterwards.
type database func(use func(url string) error) error

func inSchema(address string) database {
	return func(use func(url string) error) error {
		ctx, schema := context.Background(), "bench_"+strings.ToLower(rand.Text())
		conn, err := pgx.Connect(ctx, address)
		if err != nil {
			return fmt.Errorf("the server at POSTGRES_URL: %w", err)
		}
		defer conn.Close(ctx)
		u, err := url.Parse(address)
		if err != nil {
			return err
		}
		query := u.Query()
		query.Set("search_path", schema)
		u.RawQuery = query.Encode()
		if _, err := conn.Exec(ctx, "CREATE SCHEMA "+schema); err != nil {
			return err
		}
		err = use(u.String())
		_, dropErr := conn.Exec(ctx, "DROP SCHEMA "+schema+" CASCADE")
		return errors.Join(err, dropErr)
	}
}

func inFile(use func(url string) error) error {
	dir, err := os.MkdirTemp("", "sqldb-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return use("sqlite:" + url.PathEscape(filepath.Join(dir, "mq.db")))
}
