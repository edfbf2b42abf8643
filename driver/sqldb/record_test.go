package sqldb

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mq/mq/driver"
)

func TestSpansCoverExactlyTheReceipts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var receipts, covered []driver.Receipt
		for _, n := range random.Perm(60)[:random.IntN(60)] {
			receipts = append(receipts, driver.Receipt((1+n/3)<<partitionBits|[]int{0, 1, 63}[n%3]))
		}
		spans := spansOf(receipts, 100)
		for i, sp := range spans {
			require.False(t, i > 0 && spans[i-1].lane == sp.lane && spans[i-1].last+1 >= sp.first, "spans are as long as can be")
			for seq := sp.first; seq <= sp.last; seq++ {
				covered = append(covered, driver.Receipt(seq<<partitionBits|(sp.lane-100)))
			}
		}
		require.ElementsMatch(t, receipts, covered)
	}
}

func FuzzRecord(f *testing.F) {
	whole := encodeRecord(&driver.Message{ID: "1", Topic: "t", Queue: "q", Headers: map[string]string{"": oddText}, Body: []byte("b")})
	for end := range len(whole) + 1 {
		f.Add(whole[:end])
	}
	f.Add([]byte("\x06\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, record []byte) {
		m, err := decodeRecord(record)
		if err != nil {
			require.ErrorIs(t, err, errDamaged)
			return
		}
		again, err := decodeRecord(encodeRecord(&m))
		require.NoError(t, err)
		require.Equal(t, m, again)
	})
}
