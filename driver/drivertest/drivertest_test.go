package drivertest_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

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

// A package can embed only its own files, so the recording is here twice.
func TestRecordedTopicsAreTheMatchers(t *testing.T) {
	ours, err := os.ReadFile("testdata/topic-matches.json")
	require.NoError(t, err)
	theirs, err := os.ReadFile("../../matcher/testdata/topic-matches.json")
	require.NoError(t, err)
	require.Equal(t, theirs, ours)
}
