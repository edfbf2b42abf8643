package manual

import (
	"context"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	. "github.com/mq/mq/examples/testing"
	"github.com/mq/mq/mqtest"
)

type DiscountedOrder struct{ Order, coupon string }

type gateway struct {
	failures, charged int
	charge            Gateway
}

var (
	t        *testing.T
	bus      *mqtest.Bus
	g        *gateway
	charge   Gateway
	order    OrderPlaced
	checkOut func(*testing.T, *mqtest.Bus)

	errGateway, errDown error
)
