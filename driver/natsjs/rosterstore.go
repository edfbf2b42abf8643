package natsjs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

// A roster is one value in a bucket, replaced only by whoever has read its latest revision. While the
// store is full, a member keeps its membership in a spare record instead, which overrides the bucket. No
// revision guards those, so every member writes first and then reads both places: of two that claim
// one partition, at least one sees the other. Should a lagging replica of the bucket hide a claim, the
// numbers of the deliveries show that the partition has two readers.

// A rosterState is what both places hold for a queue.
type rosterState struct {
	stream   jetstream.Stream // of the bucket
	spares   []membership     // in the order of their ids
	stored   roster           // in the bucket, without the memberships that have expired
	revision uint64
	expired  bool // the bucket has such memberships
}

func spareMembershipsOf(token string) string { return "seat~" + token + "~" }

// merged returns the roster that counts.
func (s *rosterState) merged() *roster {
	r := &roster{slices.Clone(s.stored.Members)}
	for _, spare := range s.spares {
		r.put(spare)
	}
	if len(s.spares) > 0 {
		r.expire(s.stream.CachedInfo().TimeStamp)
	}
	return r
}

func (s *rosterState) hasSpare(id string) bool {
	return slices.ContainsFunc(s.spares, func(spare membership) bool { return spare.ID == id })
}

// readSpareMemberships fills in no more than the stream and the spares.
func (l *link) readSpareMemberships(ctx context.Context, token string) (s rosterState, err error) {
	if s.stream, err = l.ensureRosters(ctx); err != nil {
		return s, err
	}
	names, err := spareNames(ctx, s.stream, spareMembershipsOf(token))
	if err != nil {
		return s, err
	}
	for _, name := range slices.Sorted(slices.Values(names)) {
		value, err := getSpare(ctx, s.stream, name)
		if err != nil {
			return s, err
		}
		var spare membership
		if json.Unmarshal(value, &spare) == nil { // or else its member has just gone back to the bucket
			s.spares = append(s.spares, spare)
		}
	}
	return s, nil
}

// readBucket comes after readSpareMemberships, so that it finds a member that moves to the bucket meanwhile.
func (l *link) readBucket(ctx context.Context, token string, s *rosterState) error {
	entry, err := l.rosters.Get(ctx, token)
	if err != nil {
		return ignore(err, jetstream.ErrKeyNotFound)
	}
	if err := json.Unmarshal(entry.Value(), &s.stored); err != nil {
		return fmt.Errorf("key %s of bucket %s is no roster: %w", token, l.ns.rosterBucket(), err)
	}
	members := len(s.stored.Members)
	s.stored.age(entry.Created())
	if len(s.spares) > 0 { // the bucket's time stands still while nobody can write to it
		s.stored.expire(s.stream.CachedInfo().TimeStamp)
	}
	s.revision, s.expired = entry.Revision(), len(s.stored.Members) < members
	return nil
}

var errUnseen = errors.New("the spare membership is not listed yet")

// updateRoster has change set the membership with an id in a queue's roster, and starts over if somebody
// else was quicker. It returns those of the membership's partitions that another has claimed too.
func (l *link) updateRoster(ctx context.Context, token, id string, change func(*roster) error) (contested []int, err error) {
	for attempt := 0; ; attempt++ {
		contested, err = l.updateRosterOnce(ctx, token, id, change)
		if !overtaken(err) && !errors.Is(err, errUnseen) {
			return contested, err
		}
		if !backOff(ctx, min(attempt, 3)) {
			return nil, ctx.Err()
		}
	}
}

func (l *link) updateRosterOnce(ctx context.Context, token, id string, change func(*roster) error) (contested []int, err error) {
	before, err := l.readSpareMemberships(ctx, token)
	if err == nil {
		err = l.readBucket(ctx, token, &before)
	}
	if err != nil {
		return nil, err
	}
	r := before.merged()
	shape := r.shape()
	if err := change(r); err != nil {
		return nil, err
	}
	mine := membership{ID: id}
	if index := r.index(id); index >= 0 {
		mine = r.Members[index]
	}
	isSpare, err := l.writeMembership(ctx, token, &before, mine)
	reshaped := r.shape() != shape
	if err == nil && (reshaped || before.expired && !isSpare) {
		err = l.conn.Publish(l.ns.subject("roster", token), nil)
	}
	if err != nil || len(mine.Partitions) == 0 {
		return nil, err
	}

	after, err := l.readSpareMemberships(ctx, token)
	if err == nil && isSpare && !after.hasSpare(id) {
		return nil, errUnseen
	}
	if err == nil && (reshaped || len(after.spares) > 0) {
		err = l.readBucket(ctx, token, &after)
	}
	if err != nil {
		return nil, err
	}
	return after.merged().contested(mine), nil
}

// writeMembership stores a membership in the bucket or, if the store is full, in a spare record.
func (l *link) writeMembership(ctx context.Context, token string, s *rosterState, mine membership) (isSpare bool, err error) {
	name := spareMembershipsOf(token) + mine.ID
	s.stored.put(mine)
	refusal := l.writeBucket(ctx, token, &s.stored, s.revision)
	if !storeFull(refusal) {
		if refusal == nil && s.hasSpare(mine.ID) {
			return false, deleteSpare(ctx, s.stream, name)
		}
		return false, refusal
	}
	mine.Renewed = s.stream.CachedInfo().TimeStamp
	value, err := json.Marshal(mine)
	if err == nil {
		err = l.keepAlive(l.ns.rosterStream(), name)
	}
	if err == nil {
		err = putSpare(ctx, s.stream, name, value, idleLeases*l.lease)
	}
	if err != nil {
		return true, fmt.Errorf("the store is full (%w), and a spare membership failed too: %v", refusal, err) //nolint:errorlint // it does not last, since the store may get room
	}
	return true, nil
}

func (l *link) writeBucket(ctx context.Context, token string, r *roster, revision uint64) error {
	value, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if revision == 0 {
		_, err = l.rosters.Create(ctx, token, value)
	} else {
		_, err = l.rosters.Update(ctx, token, value, revision)
	}
	return err
}
