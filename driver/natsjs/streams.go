package natsjs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/mq/mq/driver"
)

const incarnationKey = "mq.incarnation"

// clusterReplicas is the fewest copies that outlast the loss of a server.
const clusterReplicas = 3

// The sizes of the streams where an account demands sizes. None is a power of two, so that halving
// one until it fits a server's limit leaves room for the next.
const (
	messagesBytes  = 768 << 20
	lettersBytes   = 192 << 20
	rostersBytes   = 3 << 20
	minStreamBytes = 16 << 10
)

// stream returns a stream with its present settings and state.
func (l *link) stream(ctx context.Context, name string) (jetstream.Stream, error) {
	stream, err := l.js.Stream(ctx, name)
	if isAny(err, nats.ErrNoResponders, jetstream.ErrJetStreamNotEnabled) {
		return nil, fmt.Errorf("%w; start nats-server with -js", jetstream.ErrJetStreamNotEnabled)
	} else if err != nil {
		return nil, fmt.Errorf("stream %s: %w", name, err)
	}
	return stream, nil
}

// A creator creates one stream. A maxBytes of 0 sets no limit.
type creator func(replicas int, maxBytes int64) error

// ensureStream leaves an existing stream as it is, since an operator may have tuned it.
func (l *link) ensureStream(ctx context.Context, name string, retention jetstream.RetentionPolicy, bytes int64, create creator) (jetstream.Stream, error) {
	stream, err := l.stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		refusal := l.createStream(ctx, bytes, create)
		// Another process may have been quicker, which can also be why there was no room.
		if stream, err = l.stream(ctx, name); err != nil && refusal != nil {
			err = fmt.Errorf("creating the stream %s: %w", name, refusal)
		}
	}
	if err == nil && stream.CachedInfo().Config.Retention != retention {
		err = fmt.Errorf("%w: stream %s exists with another retention than %v; choose another namespace", driver.ErrRefused, name, retention)
	}
	return stream, err
}

// createStream settles for fewer replicas or bytes than the defaults if it must. An account is not
// told how many servers there are, or how much room they have, so it has to try.
func (l *link) createStream(ctx context.Context, bytes int64, create creator) error {
	account, err := l.js.AccountInfo(ctx)
	if err != nil {
		return err
	}
	if replicas := cmp.Or(l.replicas, l.messageReplicas); replicas != 0 {
		return createSized(account, replicas, bytes, create)
	}
	if tier, tiered := tierOf(account, clusterReplicas); !tiered || tier.Limits.MaxStore != 0 {
		if err := createSized(account, clusterReplicas, bytes, create); isTransient(err) || !hasCode(err, codeNotClustered, codeNoPlacement) {
			return err
		}
	}
	return createSized(account, 1, bytes, create)
}

// tierOf returns the limits for streams with so many replicas. A tier that is missing allows nothing.
func tierOf(account *jetstream.AccountInfo, replicas int) (tier jetstream.Tier, tiered bool) {
	if len(account.Tiers) == 0 {
		return account.Tier, false
	}
	return account.Tiers[fmt.Sprint("R", replicas)], true
}

// createSized gives a stream a size only if the account demands one, and then at most half of what
// the account has left, since the server reserves it.
func createSized(account *jetstream.AccountInfo, replicas int, bytes int64, create creator) error {
	tier, tiered := tierOf(account, replicas)
	if !tier.Limits.MaxBytesRequired {
		return create(replicas, 0)
	}
	if tier.Limits.MaxStore >= 0 {
		left := tier.Limits.MaxStore - int64(max(tier.ReservedStore, tier.Store))
		if !tiered { // each replica counts
			left /= int64(replicas)
		}
		bytes = min(bytes, max(left/2, minStreamBytes))
	}
	if most := tier.Limits.StoreMaxStreamBytes; most > 0 {
		bytes = min(bytes, most)
	}
	for ; ; bytes /= 2 {
		err := create(replicas, bytes)
		if bytes/2 < minStreamBytes || !hasCode(err, codeCannotReserve) && !unplaced(err, "insufficient storage") {
			return err
		}
	}
}

// ensurePlain is ensureStream for a stream that is no bucket.
func (l *link) ensurePlain(ctx context.Context, bytes int64, config jetstream.StreamConfig) (jetstream.Stream, error) {
	return l.ensureStream(ctx, config.Name, config.Retention, bytes, func(replicas int, maxBytes int64) error {
		config.Replicas, config.MaxBytes, config.Discard = replicas, maxBytes, jetstream.DiscardNew
		_, err := l.js.CreateStream(ctx, config)
		return err
	})
}

func (l *link) ensureMessages(ctx context.Context) (jetstream.Stream, error) {
	return l.ensurePlain(ctx, messagesBytes, jetstream.StreamConfig{
		Name: l.ns.messageStream(), Subjects: l.ns.messageSubjects(), Retention: jetstream.InterestPolicy, AllowAtomicPublish: true,
		Metadata: map[string]string{incarnationKey: rand.Text()},
	})
}

// checkMessages looks at the stream of messages again. If that was deleted, it gives up the link: the
// next one creates the stream and its queues before it lets any publish through.
func (l *link) checkMessages(ctx context.Context) error {
	stream, err := l.stream(ctx, l.ns.messageStream())
	if errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && stream.CachedInfo().Config.Metadata[incarnationKey] != l.incarnation {
		l.close()
		return errLinkLost
	}
	if err == nil {
		l.atomic.Store(stream.CachedInfo().Config.AllowAtomicPublish)
	}
	return err
}

func (l *link) ensureLetters(ctx context.Context) (jetstream.Stream, error) {
	return l.ensurePlain(ctx, lettersBytes, jetstream.StreamConfig{Name: l.ns.letterStream(), Subjects: []string{l.ns.subject("letter", ">")}})
}

func (l *link) ensureRosters(ctx context.Context) (jetstream.Stream, error) {
	return l.ensureStream(ctx, l.ns.rosterStream(), jetstream.LimitsPolicy, rostersBytes, func(replicas int, maxBytes int64) error {
		// The TTL only sweeps up after queues that nobody reads any more.
		_, err := l.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: l.ns.rosterBucket(), Replicas: replicas, MaxBytes: maxBytes, TTL: 24 * maxLease})
		return err
	})
}
