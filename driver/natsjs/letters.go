package natsjs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/mq/mq/driver"
)

const (
	headerTopic        = "Mq-Topic"
	headerQueue        = "Mq-Queue"
	headerRef          = "Mq-Ref"
	headerSubscription = "Mq-Subscription"
	headerReason       = "Mq-Reason"
	headerError        = "Mq-Error"
	headerAttempts     = "Mq-Attempts"
	headerAt           = "Mq-At"
	headerParts        = "Mq-Parts"
)

// A storedLetter is a letter as it is stored. It is larger than its message, which may have been at the
// server's limit. One that does not fit is written as JSON and cut into parts 1 to N.
type storedLetter struct {
	Header nats.Header `json:"header"`
	Body   []byte      `json:"body"`
}

func storedLetterOf(l *driver.Letter) storedLetter {
	h := headerOf(&l.Message)
	for name, value := range map[string]string{
		headerTopic: l.Topic, headerQueue: l.Queue, headerRef: l.Ref, headerSubscription: l.Subscription,
		headerReason: l.Reason, headerError: l.Error, headerAttempts: strconv.Itoa(l.Attempts), headerAt: formatTime(l.At),
	} {
		h.Set(name, inHeaderValue.escape(value))
	}
	return storedLetter{h, l.Body}
}

func (f storedLetter) letter() driver.Letter {
	get := func(name string) string { return unescape(f.Header.Get(name)) }
	l := driver.Letter{
		Message: messageOf(f.Header, f.Body), Ref: get(headerRef), Subscription: get(headerSubscription),
		Reason: get(headerReason), Error: get(headerError), At: parseTime(get(headerAt)),
	}
	l.Topic, l.Queue = get(headerTopic), get(headerQueue)
	l.Attempts, _ = strconv.Atoi(get(headerAttempts))
	return l
}

var validRef = regexp.MustCompile(`^[A-Za-z0-9]{1,255}$`)

// letterPrefix returns a letter's subjects, up to the number of the part.
func (ns namespace) letterPrefix(l *driver.Letter) string {
	return ns.subject("letter", tokenOf(l.Subscription), l.Ref, "")
}

func (d *client) Bury(ctx context.Context, letter driver.Letter) error {
	if !validRef.MatchString(letter.Ref) {
		return fmt.Errorf("natsjs: the Ref of a dead letter is letters and digits, unlike %q", letter.Ref)
	}
	return d.do(ctx, "storing a dead letter", func(ctx context.Context, l *link) error {
		refusal := l.putLetter(ctx, &letter)
		if !storeFull(refusal) {
			return refusal
		}
		if err := l.putSpareLetter(ctx, &letter); err != nil {
			return fmt.Errorf("the store is full (%w), and: %w", refusal, err)
		}
		return nil
	})
}

func (l *link) putLetter(ctx context.Context, letter *driver.Letter) error {
	prefix, f := l.ns.letterPrefix(letter), storedLetterOf(letter)
	whole := onlyOnce(prefix+"0", f.Header, f.Body)
	if l.checkSize(&whole, 0) == nil {
		return l.storeOnce(ctx, whole)
	}
	text, err := json.Marshal(f)
	if err != nil {
		return err
	}
	parts := 0
	for part := range slices.Chunk(text, l.maxPayload/2) {
		parts++
		if err := l.storeOnce(ctx, onlyOnce(prefix+strconv.Itoa(parts), nats.Header{}, part)); err != nil {
			return err
		}
	}
	return l.storeOnce(ctx, onlyOnce(prefix+"0", nats.Header{headerParts: {strconv.Itoa(parts)}}, nil))
}

// letterVersion returns "" unless a letter is stored, and else text that tells it from an earlier
// letter with the same Ref.
func (l *link) letterVersion(ctx context.Context, stream jetstream.Stream, letter *driver.Letter) (string, error) {
	if !validRef.MatchString(letter.Ref) {
		return "", nil
	}
	head, err := stream.GetLastMsgForSubject(ctx, l.ns.letterPrefix(letter)+"0")
	if err == nil {
		return formatTime(head.Time), nil
	}
	if err = ignore(err, jetstream.ErrMsgNotFound); err != nil || stream.CachedInfo().State.Consumers == 0 {
		return "", err
	}
	spare, err := getSpare(ctx, stream, spareLetterName(letter)+"0")
	return string(spare), err
}

// onlyOnce returns a message that the server stores only if its subject has none.
func onlyOnce(subject string, h nats.Header, body []byte) nats.Msg {
	h.Set(jetstream.ExpectedLastSubjSeqHeader, "0")
	return nats.Msg{Subject: subject, Header: h, Data: body}
}

func (l *link) storeOnce(ctx context.Context, msg nats.Msg) error {
	_, err := l.confirm(ctx, []nats.Msg{msg})
	if errors.Is(err, nats.ErrNoResponders) {
		if _, err = l.ensureLetters(ctx); err == nil {
			_, err = l.confirm(ctx, []nats.Msg{msg})
		}
	}
	if hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence) {
		return nil
	}
	return err
}

func (d *client) Letters(ctx context.Context, subscription string, limit int) (letters []driver.Letter, err error) {
	token := "*"
	if subscription != "" {
		token = tokenOf(subscription)
	}
	err = d.do(ctx, "listing dead letters", func(ctx context.Context, l *link) (err error) {
		stream, err := l.ensureLetters(ctx)
		if err != nil {
			return err
		}
		if letters, err = l.listLetters(ctx, d.ns.subject("letter", token, "*", "0"), limit); err == nil {
			letters, err = withSpareLetters(ctx, stream, subscription, letters)
		}
		return err
	})
	return letters[:atMost(len(letters), max(limit, 0))], err
}

// unreachedAttempts is how often a consumer that no server answers for is asked, over a few seconds.
const unreachedAttempts = 9

func (l *link) listLetters(ctx context.Context, filter string, limit int) (letters []driver.Letter, err error) {
	reader, err := l.letters.CreateConsumer(ctx, jetstream.ConsumerConfig{
		FilterSubject: filter, AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: time.Minute,
	})
	if err != nil {
		return nil, err
	}
	defer l.letters.DeleteConsumer(ctx, reader.CachedInfo().Name) //nolint:errcheck // it also expires

	wanted := int(reader.CachedInfo().NumPending)
	if limit > 0 {
		wanted = min(wanted, limit)
	}
	pageSize := atMost(max(maxInFlight/l.maxPayload, 1), reader.CachedInfo().Config.MaxRequestBatch)
	for more, attempt := true, 0; more && len(letters) < wanted; {
		page, err := reader.FetchNoWait(min(wanted-len(letters), pageSize))
		if err != nil {
			return nil, err
		}
		more = false
		for msg := range page.Messages() {
			more = true
			switch f, err := l.assemble(ctx, msg); {
			case err == nil:
				letters = append(letters, f.letter())
			case !errors.Is(err, jetstream.ErrMsgNotFound): // or else it has just been forgotten
				return nil, err
			}
		}
		// In a cluster, word of the new consumer may not have reached this server yet.
		if errors.Is(page.Error(), nats.ErrNoResponders) && attempt < unreachedAttempts && backOff(ctx, attempt) {
			more, attempt = true, attempt+1
		} else if err := errors.Join(page.Error(), ctx.Err()); err != nil {
			return nil, err
		}
	}
	return letters, nil
}

func (l *link) assemble(ctx context.Context, head jetstream.Msg) (f storedLetter, err error) {
	parts, _ := strconv.Atoi(head.Headers().Get(headerParts))
	if parts == 0 {
		return storedLetter{head.Headers(), head.Data()}, nil
	}
	var text []byte
	prefix := head.Subject()[:len(head.Subject())-len("0")]
	for number := range parts {
		part, err := l.letters.GetLastMsgForSubject(ctx, prefix+strconv.Itoa(number+1))
		if err != nil {
			return f, err
		}
		text = append(text, part.Data...)
	}
	err = json.Unmarshal(text, &f)
	return f, err
}

func (d *client) Forget(ctx context.Context, letters []driver.Letter) error {
	return d.do(ctx, "removing dead letters", func(ctx context.Context, l *link) error {
		stream, err := l.ensureLetters(ctx)
		if err != nil {
			return err
		}
		if err := deleteSpareLetters(ctx, stream, letters); err != nil {
			return err
		}
		purges, ctx := errgroup.WithContext(ctx)
		purges.SetLimit(requestsAtOnce)
		for i := range letters {
			if validRef.MatchString(letters[i].Ref) { // any other is unknown, and might be a wildcard
				purges.Go(func() error { return l.purgeLetter(ctx, &letters[i]) })
			}
		}
		return purges.Wait()
	})
}

func (l *link) purgeLetter(ctx context.Context, letter *driver.Letter) error {
	return l.letters.Purge(ctx, jetstream.WithPurgeSubject(l.ns.letterPrefix(letter)+"*"))
}
