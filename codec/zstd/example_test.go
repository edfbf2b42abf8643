package zstd_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/mq/mq"
	"github.com/mq/mq/codec/zstd"
)

type Report struct{ Text string }

func Example() {
	codec := zstd.Wrap(mq.JSON)
	m := mq.NewMQ(mq.WithCodec(codec))
	if _, err := m.Subscribe("reports", func(r Report) { fmt.Println("read", len(r.Text), "bytes") }); err != nil {
		log.Fatal(err)
	}
	report := Report{strings.Repeat("all is well\n", 10_000)}
	if err := m.Publish("reports", report); err != nil {
		log.Fatal(err)
	}
	if err := m.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}

	body, _ := codec.Marshal(report)
	fmt.Println(codec.ContentType(), "in under 1 KiB:", len(body) < 1024)
	// Output:
	// read 120000 bytes
	// application/json+zstd in under 1 KiB: true
}
