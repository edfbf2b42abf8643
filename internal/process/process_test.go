package process

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestNowFollowsFakeTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := Now()
		assert.True(t, start.Equal(time.Now()))
		time.Sleep(time.Hour)
		assert.Equal(t, time.Hour, time.Since(start))
		assert.Equal(t, time.Hour, Now().Sub(start))
	})
}

func TestAProcessorsNumberIsInRange(t *testing.T) {
	for n := 1; n < 300; n++ {
		assert.Less(t, uint(Processor(n)), uint(n))
	}
}
