package rabbitmq

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

// An Option changes how [Open] connects.
type Option func(*settings)

// WithNamespace keeps the application apart from others on the same virtual host: its exchanges
// and queues begin with name and a colon. The name is 1 to 64 letters, digits, dots, hyphens and
// underscores, and "mq" by default.
func WithNamespace(name string) Option {
	return func(s *settings) { s.namespace = namespace(name) }
}

// WithCredentials logs in as user, whatever the URL says. Nothing here needs escaping.
func WithCredentials(user, password string) Option {
	return func(s *settings) { s.uri.Username, s.uri.Password = user, password }
}

// WithTLS sets the certificates for an amqps:// URL, which otherwise trusts the system's.
func WithTLS(config *tls.Config) Option {
	return func(s *settings) { s.tls = config.Clone() }
}

// WithDialer opens connections with dial, to go through a tunnel, or to choose among the nodes of
// a cluster. TLS runs on top of what it returns.
func WithDialer(dial func(ctx context.Context, network, address string) (net.Conn, error)) Option {
	return func(s *settings) { s.dial = dial }
}

type settings struct {
	url       string // without user and password
	uri       amqp.URI
	namespace namespace
	tls       *tls.Config
	dial      func(ctx context.Context, network, address string) (net.Conn, error)
}

var (
	validNamespace = regexp.MustCompile(`^[\w.-]{1,64}$`)
	// errBadURL quotes nothing: where parsing fails, any part may be the password.
	errBadURL = errors.New("the URL is not of the form amqp[s]://user:password@host:port/vhost, with special characters percent-encoded")
)

func newSettings(rawURL string, opts []Option) (*settings, error) {
	u, err := url.Parse(rawURL)
	// A late @ means that a password has spilled into the host and the path.
	if err != nil || u.Hostname() == "" || strings.Contains(u.EscapedPath()+u.RawQuery+u.EscapedFragment(), "@") {
		return nil, errBadURL
	}
	u.User = nil
	s := &settings{url: u.String(), namespace: "mq", dial: new(net.Dialer).DialContext}
	if s.uri, err = amqp.ParseURI(rawURL); err != nil {
		return nil, errBadURL
	}
	for _, opt := range opts {
		opt(s)
	}
	switch name := string(s.namespace); {
	case !validNamespace.MatchString(name) || strings.HasPrefix(name, "amq."):
		return nil, fmt.Errorf(`the namespace %q must be 1 to 64 letters, digits, dots, hyphens and underscores, and not begin with "amq."`, name)
	case s.tls != nil && s.uri.Scheme != "amqps":
		return nil, errors.New("WithTLS needs an amqps:// URL")
	case s.dial == nil:
		return nil, errors.New("WithDialer was given nil")
	}
	return s, nil
}
