package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A limit on the size of the service's files stands in for a full disk.
func TestAFullDiskIsUnavailableAndLosesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := startService(t, dir)
	c := p.dial(t)
	c.createTopic(t)

	var before unix.Rlimit
	require.NoError(t, unix.Prlimit(p.Process.Pid, unix.RLIMIT_FSIZE, nil, &before))
	require.NoError(t, unix.Prlimit(p.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1 << 20, Max: before.Max}, nil))
	var stored []string
	var err error
	for err == nil && len(stored) < 100 {
		text := fmt.Sprint(len(stored), strings.Repeat("x", 50_000))
		if err = c.publish(text); err == nil {
			stored = append(stored, text)
		}
	}
	requireStatus(t, http.StatusServiceUnavailable, err)
	require.NotEmpty(t, stored)

	require.NoError(t, unix.Prlimit(p.Process.Pid, unix.RLIMIT_FSIZE, &before, nil))
	require.NoError(t, c.publish("room again"))
	p.kill()
	assert.Equal(t, append(stored, "room again"), startService(t, dir).dial(t).waiting(t))
}
