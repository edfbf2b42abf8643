//go:build interop

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/amqptest"
)

// run returns the output of a command that must succeed against the server.
func run(t *testing.T, srv *amqptest.Server, name string, args ...string) string {
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Env = append(os.Environ(), "AMQP_URL="+srv.URL)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	require.NoError(t, err, "%s%s", output, &stderr)
	return string(output)
}

func captures(pattern, text string) (all []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	return all
}

// The client's other integration files call rabbitmqctl, so only this one's tests are run.
func TestAMQP091GoIntegrationSuite(t *testing.T) {
	const module = "github.com/rabbitmq/amqp091-go"
	srv := amqptest.NewServer(t)
	dir := strings.TrimSpace(run(t, srv, "go", "list", "-f", "{{.Dir}}", module))
	source, err := os.ReadFile(filepath.Join(dir, "integration_test.go"))
	require.NoError(t, err)
	tests := captures(`(?m)^func (Test\w+)\(t \*testing\.T\)`, string(source))
	require.Len(t, tests, 62)

	output := run(t, srv, "go", "test", "-tags=integration", "-count=1", "-v", "-timeout=90s",
		"-run=^("+strings.Join(tests, "|")+")$", module)
	passed := captures(`(?m)^--- PASS: (\w+)`, output)
	assert.ElementsMatch(t, tests, passed)
	t.Logf("%d of %d passed", len(passed), len(tests))
}

func TestAmqplibFlows(t *testing.T) {
	output := run(t, amqptest.NewServer(t), "node", "--test", "--test-reporter=tap", filepath.Join("testdata", "flows.mjs"))
	assert.Equal(t, []string{"work queue", "topics", "rpc"}, captures(`(?m)^ok \d+ - (.*)$`, output))
}
