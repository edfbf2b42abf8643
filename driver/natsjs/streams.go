package natsjs

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const incarnationKey = "mq.incarnation"

// ensureStream leaves an existing stream as it is, since an operator may have tuned it.
func (l *link) ensureStream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	config.Replicas, config.Discard = l.replicas, jetstream.DiscardNew
	stream, err := l.js.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if stream, err = l.js.CreateStream(ctx, config); errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			stream, err = l.js.Stream(ctx, config.Name)
		}
	}
	switch {
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, jetstream.ErrJetStreamNotEnabled):
		return nil, fmt.Errorf("%w; start nats-server with -js", jetstream.ErrJetStreamNotEnabled)
	case err != nil:
		return nil, fmt.Errorf("stream %s: %w", config.Name, err)
	case stream.CachedInfo().Config.Retention != config.Retention:
		return nil, fmt.Errorf("stream %s exists with another retention than %v; choose another namespace", config.Name, config.Retention)
	}
	return stream, nil
}

func (l *link) ensureMessages(ctx context.Context) (jetstream.Stream, error) {
	return l.ensureStream(ctx, jetstream.StreamConfig{
		Name: l.ns.messageStream(), Subjects: l.ns.messageSubjects(), Retention: jetstream.InterestPolicy, AllowAtomicPublish: true,
		Metadata: map[string]string{incarnationKey: rand.Text()},
	})
}

func (l *link) ensureLetters(ctx context.Context) (jetstream.Stream, error) {
	return l.ensureStream(ctx, jetstream.StreamConfig{Name: l.ns.letterStream(), Subjects: []string{l.ns.subject("letter", ">")}})
}

func (l *link) ensureRosters(ctx context.Context) (jetstream.KeyValue, error) {
	bucket, err := l.js.KeyValue(ctx, l.ns.rosterBucket())
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		// The TTL only sweeps up after queues that nobody reads any more.
		return l.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: l.ns.rosterBucket(), Replicas: l.replicas, TTL: 24 * maxLease})
	}
	return bucket, err
}
