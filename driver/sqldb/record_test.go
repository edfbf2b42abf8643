package sqldb

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mq/mq/driver"
)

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
