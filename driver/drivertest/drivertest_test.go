package drivertest_test

import (
	"testing"

	"github.com/mq/mq"
	"github.com/mq/mq/driver/drivertest"
)

func TestInMemory(t *testing.T) {
	t.Parallel()
	drivertest.Run(t, drivertest.Harness{Mandatory: true})
}

func TestInMemoryWithCodec(t *testing.T) {
	t.Parallel()
	drivertest.Run(t, drivertest.Harness{Mandatory: true, Options: []mq.Option{mq.WithCodec(mq.JSON)}})
}
