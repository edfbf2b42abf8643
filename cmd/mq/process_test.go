package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// roleVariable makes the test binary play another program.
const roleVariable = "MQ_TEST_ROLE"

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "mq":
		main()
	case "idle":
		serveNothing()
	default:
		os.Unsetenv("MQ_URL")
		os.Unsetenv("MQ_TOKEN")
		m.Run()
	}
}

// A process is a server that the test has started.
type process struct {
	*exec.Cmd
	address string        // host:port
	said    *bytes.Buffer // what it printed before it served
}

var announcement = regexp.MustCompile(`http://(127\.0\.0\.1:\d+)`)

// launch starts the test binary in a role, and waits until it announces its address.
func launch(t testing.TB, role, dir string, args ...string) *process {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	p := &process{Cmd: exec.Command(self, args...), said: new(bytes.Buffer)}
	output, input, err := os.Pipe()
	require.NoError(t, err)
	p.Dir, p.Stdout, p.Stderr = dir, input, input
	p.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	require.NoError(t, p.Start())
	input.Close()

	logged := make(chan struct{})
	t.Cleanup(func() { p.kill(); <-logged })
	lines := bufio.NewScanner(output)
	for p.address == "" && lines.Scan() {
		fmt.Fprintln(p.said, lines.Text())
		if found := announcement.FindStringSubmatch(lines.Text()); found != nil {
			p.address = found[1]
		}
	}
	go func() {
		defer close(logged)
		defer output.Close()
		for lines.Scan() {
			t.Log(lines.Text())
		}
	}()
	require.NotEmpty(t, p.address, "it ended, saying: %s", p.said)
	return p
}

// startService runs mq serve on a free port, and on the mq.db of dir unless args say otherwise.
func startService(t testing.TB, dir string, args ...string) *process {
	t.Helper()
	return launch(t, "mq", dir, append([]string{"serve", "-listen", "127.0.0.1:0"}, args...)...)
}

func (p *process) kill() {
	_ = p.Process.Kill() // it may have ended
	_ = p.Wait()
}

func (p *process) terminate(t testing.TB) {
	t.Helper()
	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	require.NoError(t, p.Wait())
}

const (
	messages   = "/topics/t/messages"
	subscriber = "/topics/t/subscribers/s"
)

// A client is one connection. It writes its requests itself, since net/http's client would take
// more of a benchmark's processors than the server does.
type client struct {
	conn    net.Conn
	replies *bufio.Reader
	request []byte
	header  string // more lines for each request
}

func (p *process) dial(t testing.TB) *client {
	t.Helper()
	conn, err := net.Dial("tcp", p.address)
	require.NoError(t, err)
	require.NoError(t, conn.SetDeadline(time.Now().Add(5*time.Minute)))
	t.Cleanup(func() { conn.Close() })
	return &client{conn: conn, replies: bufio.NewReader(conn)}
}

// A statusError is a reply other than 200.
type statusError struct {
	status int
	body   string
}

func (e statusError) Error() string { return fmt.Sprint(e.status, " ", e.body) }

// do makes a request such as "POST /topics", and returns the body of a 200.
func (c *client) do(line, body string) ([]byte, error) {
	if _, err := c.conn.Write(c.format(line, body)); err != nil {
		return nil, err
	}
	return c.reply()
}

func (c *client) format(line, body string) []byte {
	c.request = fmt.Appendf(c.request[:0], "%s HTTP/1.1\r\nHost: localhost\r\n%sContent-Length: %d\r\n\r\n%s", line, c.header, len(body), body)
	return c.request
}

func (c *client) reply() ([]byte, error) {
	response, err := http.ReadResponse(c.replies, nil)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = statusError{response.StatusCode, string(body)}
	}
	return body, err
}

func (c *client) must(t testing.TB, line, body string) {
	t.Helper()
	_, err := c.do(line, body)
	require.NoError(t, err, line)
}

func (c *client) createTopic(t testing.TB) {
	t.Helper()
	c.must(t, "POST /topics", `{"name":"t","subscribers":[{"name":"s"}]}`)
}

func (c *client) publish(text string) error {
	_, err := c.do("POST "+messages, `{"message":"`+text+`"}`)
	return err
}

type message struct{ ID, Message string }

func dataOf[T any](body []byte, err error) ([]T, error) {
	var reply struct{ Data []T }
	if err == nil {
		err = json.Unmarshal(body, &reply)
	}
	return reply.Data, err
}

func (c *client) read(query string) ([]message, error) {
	return dataOf[message](c.do("GET "+subscriber+"?"+query, ""))
}

func (c *client) ack(m message) error {
	_, err := c.do("DELETE "+subscriber+"/messages/"+m.ID, "")
	return err
}

// waiting returns the texts of all waiting messages, which it leases.
func (c *client) waiting(t testing.TB) []string {
	t.Helper()
	counts, err := dataOf[struct {
		Waiting int `json:"unpublished_message"`
	}](c.do("GET /topics/t/subscribers", ""))
	require.NoError(t, err)
	var texts []string
	for len(texts) < counts[0].Waiting {
		msgs, err := c.read("timeout=30s&limit=1000")
		require.NoError(t, err)
		require.NotEmpty(t, msgs, "%d of %d have come", len(texts), counts[0].Waiting)
		for _, m := range msgs {
			texts = append(texts, m.Message)
		}
	}
	return texts
}
