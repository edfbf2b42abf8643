package natsjs

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/mq/mq/driver"
)

// redriveChunk is how many letters are sent before they are removed. It is few, so that they are gone
// long before the stream forgets their ids.
const redriveChunk = 64

var _ driver.Redriver = (*client)(nil)

// Redrive sends each letter that is stored under a Nats-Msg-Id that stands for the letter. The stream
// takes an id once within its duplicate window, and after that the letter is no longer stored. So
// there is no claim that a crash could leave behind.
func (d *client) Redrive(ctx context.Context, letters []driver.Letter) (leftOut []string, err error) {
	msgs := make([]driver.Message, len(letters))
	for i := range letters {
		msgs[i] = letters[i].Message
	}
	out, err := d.prepareToPublish(ctx, msgs)
	for len(letters) > 0 && err == nil {
		n, done := min(len(letters), redriveChunk), 0
		err = d.do(ctx, "redriving", func(ctx context.Context, l *link) error {
			stream, err := l.ensureLetters(ctx)
			for done < n && err == nil {
				var sent bool
				if sent, err = l.sendOnce(ctx, stream, &letters[done], out[done]); err == nil {
					if !sent {
						leftOut = append(leftOut, letters[done].Ref)
					}
					done++
				}
			}
			return err
		})
		if done > 0 { // also those that another call has sent, which may have crashed since
			err = errors.Join(err, d.Forget(ctx, letters[:done]))
		}
		letters, out = letters[n:], out[n:]
	}
	return leftOut, err
}

func (l *link) sendOnce(ctx context.Context, letters jetstream.Stream, letter *driver.Letter, msg nats.Msg) (sent bool, err error) {
	version, err := l.letterVersion(ctx, letters, letter)
	if version == "" {
		return false, err
	}
	id := sha256.Sum256([]byte(l.ns.letterPrefix(letter) + version))
	msg.Header.Set(jetstream.MsgIDHeader, fmt.Sprintf("%x", id[:16]))
	err = l.store(ctx, []nats.Msg{msg})
	return err == nil, ignore(err, errDuplicate)
}
