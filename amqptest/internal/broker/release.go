package broker

import (
	"errors"
	"strings"

	"github.com/mq/mq/amqptest/internal/wire"
)

// Release is the series of RabbitMQ that a broker imitates. A later one is greater.
type Release int

// The releases.
const (
	V42 Release = iota
	V43
)

// Version returns the patch release whose behaviour was the model.
func (r Release) Version() string { return [...]string{V42: "4.2.5", V43: "4.3.5"}[r] }

// maxHashWords is how many of a topic binding's words may be #.
const maxHashWords = 2

// checkQueue refuses a new queue that uses a feature which the release has withdrawn.
func (r Release) checkQueue(s *QueueSpec) error {
	if r < V43 {
		return nil
	}
	deprecated := func(feature string) error {
		return wire.InternalError.Errorf("Feature `%s` is deprecated.\nBy default, this feature is not permitted anymore.", feature)
	}
	if _, present := s.Arguments[argMasterLocator]; present {
		return deprecated("queue_master_locator")
	}
	if !s.Durable && s.Owner == nil {
		return deprecated("transient_nonexcl_queues")
	}
	if version, _ := wire.Integer(s.Arguments[argQueueVersion]); version == 1 {
		return s.resource().invalidArgument(argQueueVersion, errors.New("unsupported queue version '1'"))
	}
	if kind, present := s.Arguments[argDelayedRetryType]; present && kind != "disabled" {
		return wire.NotImplemented.Errorf("amqptest does not implement %s", argDelayedRetryType)
	}
	return nil
}

// checkBinding refuses a key that would make a topic exchange slow.
func (r Release) checkBinding(b *binding) error {
	if r < V43 || b.source.Type != "topic" {
		return nil
	}
	hashes := 0
	for word := range strings.SplitSeq(b.key, ".") {
		if word == "#" {
			hashes++
		}
	}
	if hashes > maxHashWords {
		return wire.PreconditionFailed.Errorf("Topic binding key '%s' uses %d '#' wildcards, at most %d are allowed", b.key, hashes, maxHashWords)
	}
	return nil
}
