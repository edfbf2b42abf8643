package natsjs

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// An Option configures [Open].
type Option func(*settings)

type settings struct {
	url            string
	hosts          string // the url without its secrets
	ns             namespace
	lease          time.Duration
	replicas       int
	replicasChosen bool
	piecemeal      bool
	client         []nats.Option
}

const maxLease = time.Hour

// WithNamespace keeps an application's streams and subjects apart from another's. The name has up
// to 64 lower-case letters, digits, hyphens and underscores. The default is "mq".
func WithNamespace(name string) Option { return func(s *settings) { s.ns = namespace(name) } }

// WithLease sets how long a process that has gone silent keeps its partitions and messages, from a
// second to an hour. The default is 10 s. Leases are renewed, so this does not limit handlers.
func WithLease(d time.Duration) Option { return func(s *settings) { s.lease = d } }

// WithReplicas sets on how many servers of a cluster the streams are kept, from 1 to 5. The default
// is 3 where the cluster and the account allow that, and else 1. It applies when they are created.
func WithReplicas(n int) Option {
	return func(s *settings) { s.replicas, s.replicasChosen = n, true }
}

// WithPartialBatches has the server store a batch's messages one by one, which is faster than all or
// none. After an error, some of them may have been stored. Servers before 2.12 take batches only so.
func WithPartialBatches() Option { return func(s *settings) { s.piecemeal = true } }

// WithTLS insists on TLS, with the roots and client certificates of config, which may be nil.
func WithTLS(config *tls.Config) Option {
	if config == nil {
		return WithClientOptions(nats.Secure())
	}
	return WithClientOptions(nats.Secure(config))
}

// WithCredentialsFile logs in with the JWT and seed of a .creds file, read anew for each connection.
func WithCredentialsFile(path string) Option { return WithClientOptions(nats.UserCredentials(path)) }

// WithClientOptions passes options to nats.go, such as [nats.UserInfo], [nats.Nkey] or
// [nats.SetCustomDialer]. The driver overrides those for reconnecting, and the closed handler.
func WithClientOptions(opts ...nats.Option) Option {
	return func(s *settings) { s.client = append(s.client, opts...) }
}

var validNamespace = regexp.MustCompile(`^[a-z0-9_-]{1,64}$`)

func newSettings(url string, opts []Option) (s settings, err error) {
	s = settings{url: url, ns: "mq", lease: 10 * time.Second}
	for _, opt := range opts {
		if opt == nil {
			return s, errors.New("an option is nil")
		}
		opt(&s)
	}
	switch {
	case !validNamespace.MatchString(string(s.ns)):
		return s, fmt.Errorf("WithNamespace: %q is not 1 to 64 lower-case letters, digits, hyphens and underscores", s.ns)
	case s.lease < time.Second || s.lease > maxLease:
		return s, fmt.Errorf("WithLease: %v is not from a second to an hour", s.lease)
	case s.replicasChosen && (s.replicas < 1 || s.replicas > 5):
		return s, fmt.Errorf("WithReplicas: %d is not from 1 to 5", s.replicas)
	}
	s.hosts, err = hostsOf(url)
	return s, err
}

// errBadURL does not quote the URL, since any part of a malformed one may be the password.
var errBadURL = errors.New("the URL is not of the form nats://[user:password@]host[:port], with the scheme nats, tls, ws or wss; percent-encode any punctuation in a password")

func hostsOf(urls string) (string, error) {
	var hosts []string
	for text := range strings.SplitSeq(urls, ",") {
		u, err := url.Parse(strings.TrimSpace(text))
		if err != nil || u.Host == "" || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) ||
			strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return "", errBadURL
		}
		hosts = append(hosts, u.Host)
	}
	return strings.Join(hosts, ","), nil
}
