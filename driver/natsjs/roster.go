package natsjs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A roster says who reads an ordered queue, and who owns which partition. It is one value in a
// bucket, replaced only by whoever has read its latest revision. All its times are the server's,
// so the members' clocks do not matter.
type roster struct {
	Seats []seat `json:"seats"` // oldest first
}

type seat struct {
	ID    string        `json:"id"`
	Lease time.Duration `json:"lease"`
	// Renewed is zero for the writer of the roster, who cannot know when the server will store it.
	Renewed    time.Time `json:"renewed,omitzero"`
	Partitions []int     `json:"partitions"`
}

// age brings a roster up to the time at which it was stored, and removes those whose lease was over.
func (r *roster) age(stored time.Time) {
	for i := range r.Seats {
		if r.Seats[i].Renewed.IsZero() {
			r.Seats[i].Renewed = stored
		}
	}
	r.Seats = slices.DeleteFunc(r.Seats, func(s seat) bool { return stored.Sub(s.Renewed) > s.Lease })
}

func (r *roster) index(id string) int {
	return slices.IndexFunc(r.Seats, func(s seat) bool { return s.ID == id })
}

// quota returns a seat's share of the partitions. The oldest get the odd ones, so that a newcomer
// moves no more than it must.
func (r *roster) quota(index, partitions int) int {
	quota := partitions / len(r.Seats)
	if index < partitions%len(r.Seats) {
		quota++
	}
	return quota
}

// claim gives a seat the partitions that nobody has, up to its quota.
func (r *roster) claim(index, partitions int) {
	mine := &r.Seats[index].Partitions
	for number := 0; number < partitions && len(*mine) < r.quota(index, partitions); number++ {
		if !slices.ContainsFunc(r.Seats, func(s seat) bool { return slices.Contains(s.Partitions, number) }) {
			*mine = append(*mine, number)
		}
	}
}

// shape returns what the other members have to hear of at once when it changes.
func (r *roster) shape() (shape [2]int) {
	for _, s := range r.Seats {
		shape[0], shape[1] = shape[0]+1, shape[1]+len(s.Partitions)
	}
	return shape
}

// amendRoster applies change to a queue's roster, and starts over if somebody else was quicker.
func (l *link) amendRoster(ctx context.Context, token string, change func(*roster) error) error {
	for attempt := 0; ; attempt++ {
		var r roster
		var revision uint64
		var stored time.Time
		switch entry, err := l.rosters.Get(ctx, token); {
		case err == nil:
			if err := json.Unmarshal(entry.Value(), &r); err != nil {
				return fmt.Errorf("key %s of bucket %s is no roster: %w", token, l.ns.rosterBucket(), err)
			}
			revision, stored = entry.Revision(), entry.Created()
		case errors.Is(err, jetstream.ErrKeyNotFound):
		default:
			return err
		}
		before := r.shape()
		r.age(stored)
		if err := change(&r); err != nil {
			return err
		}
		switch err := l.writeRoster(ctx, token, &r, revision); {
		case err == nil && r.shape() != before:
			return l.conn.Publish(l.ns.subject("roster", token), nil)
		case !overtaken(err):
			return err
		case !backOff(ctx, min(attempt, 3)):
			return ctx.Err()
		}
	}
}

func (l *link) writeRoster(ctx context.Context, token string, r *roster, revision uint64) error {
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

// codeWriteUnderWay is a cluster's answer while another write to the subject awaits its quorum.
const codeWriteUnderWay jetstream.ErrorCode = 10164

// overtaken reports whether a conditional write failed because of another.
func overtaken(err error) bool {
	return hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence) || hasCode(err, codeWriteUnderWay)
}
