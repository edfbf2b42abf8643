package sqldb_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"

	"github.com/mq/mq"
	"github.com/mq/mq/driver/sqldb"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	start := func() *mq.MQ {
		db, err := sqldb.Open(ctx, "sqlite:"+filepath.Join(dir, "mq.db"))
		check(err)
		return mq.NewMQ(mq.WithDriver(db))
	}

	before := start()
	check(before.DeclareGroup(ctx, "mailer", "user.*"))
	check(before.Publish("user.created", "ada"))
	check(before.Close())

	after := start()
	defer after.Close()
	names := make(chan string, 1)
	_, err = after.Subscribe("user.*", func(name string) { names <- name }, mq.WithGroup("mailer"))
	check(err)
	fmt.Println("welcome,", <-names)
	// Output: welcome, ada
}

func ExampleInTx() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	shop, err := sql.Open("sqlite", filepath.Join(dir, "shop.db")+"?_pragma=busy_timeout(5000)&_txlock=immediate")
	check(err)
	defer shop.Close()
	_, err = shop.ExecContext(ctx, `CREATE TABLE orders (item TEXT)`)
	check(err)

	db, err := sqldb.OpenSQLite(ctx, shop)
	check(err)
	m := mq.NewMQ(mq.WithDriver(db))
	defer m.Close()
	items := make(chan string, 1)
	_, err = m.Subscribe("order.placed", func(item string) { items <- item }, mq.WithGroup("shipping"))
	check(err)

	tx, err := shop.BeginTx(ctx, nil)
	check(err)
	_, err = tx.ExecContext(ctx, `INSERT INTO orders VALUES (?)`, "a kettle")
	check(err)
	check(m.PublishContext(sqldb.InTx(ctx, tx), "order.placed", "a kettle"))
	check(tx.Commit()) // the order and its message, or neither

	fmt.Println("shipping", <-items)
	// Output: shipping a kettle
}
