package driverbench

import (
	"context"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
)

func ExampleTable() {
	taking := func(name string, d time.Duration) Contender {
		return Contender{Name: name, Run: func(context.Context, Row) (time.Duration, error) { return d, nil }}
	}
	_ = Table{
		Subject: taking("mq", time.Second), Peers: []Contender{taking("peer", 4*time.Second)}, Others: []Contender{taking("other", 2*time.Second)},
		Rows: []Row{{Name: "publish", Messages: 100}}, Rounds: 3,
	}.Print(os.Stdout)
	// Output:
	// | row | messages | mq | peer | mq / peer | other |
	// |---|--:|--:|--:|--:|--:|
	// | publish | 100 | 100 | 25 | 4.00 | 50 |
}

func TestTheClockRunsUntilTheBrokerHasSettled(t *testing.T) {
	looks := 0
	r := Row{Messages: 10, Publishers: 3, Batch: 2, Handlers: 2, Padding: 5}
	took, err := r.Time(t.Context(), bus{mq.NewMQ()}, func() (bool, error) { looks++; return looks == 3, nil })
	require.NoError(t, err)
	assert.Equal(t, 3, looks)
	assert.GreaterOrEqual(t, took, 2*time.Millisecond)
}

func TestADuplicateFailsTheRun(t *testing.T) {
	tally := tally{seen: make([]atomic.Int32, 2), done: make(chan struct{})}
	tally.handle(Order{})
	tally.handle(Order{})
	assert.EqualError(t, tally.await(t.Context(), nil), "message 0 was handled 2 times")
}
