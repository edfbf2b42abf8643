package natsjs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/mq/mq/driver"
)

// A letter that a full store refuses is kept in spare records, as JSON that is cut into parts 0 to N.
// Part 0 is written last and deleted first, so a letter that has it is whole. A letter never moves
// into the stream later, since a move could bring back one that another process has just removed.

const (
	// maxSparePart stays under the server's 128 KiB of metadata.
	maxSparePart = 48 << 10
	// maxSpareParts bounds what a namespace keeps beyond the store's limit.
	maxSpareParts = 512

	spareLetterPrefix = "letter~"
)

// spareLettersOf returns how the names of a subscription's records begin, or for "" those of all.
func spareLettersOf(subscription string) string {
	if subscription == "" {
		return spareLetterPrefix
	}
	return spareLetterPrefix + tokenOf(subscription) + "~"
}

// spareLetterName returns the names of a letter's records, up to the number of the part.
func spareLetterName(l *driver.Letter) string {
	return spareLetterPrefix + tokenOf(l.Subscription) + "~" + tokenOf(l.Ref) + "~"
}

func (l *link) putSpareLetter(ctx context.Context, letter *driver.Letter) error {
	stream, err := l.ensureLetters(ctx)
	if err != nil {
		return err
	}
	// A full store refuses before it looks whether it has the letter already.
	if version, err := l.letterVersion(ctx, stream, letter); version != "" || err != nil {
		return err
	}
	text, err := json.Marshal(storedLetterOf(letter))
	if err != nil {
		return err
	}
	parts := slices.Collect(slices.Chunk(text, min(maxSparePart, l.maxPayload/4)))
	switch info := stream.CachedInfo(); {
	case info.State.Consumers+len(parts) > maxSpareParts:
		return errors.New("the spare room is used up too; discard dead letters, or give the store more room")
	case info.Config.ConsumerLimits.InactiveThreshold != 0:
		return errors.New("a spare record would expire, because the stream limits its consumers' inactivity")
	}
	if err := l.purgeLetter(ctx, letter); err != nil { // the stream may have taken some parts
		return err
	}
	name := spareLetterName(letter)
	for number, part := range slices.Backward(parts) {
		if err := putSpare(ctx, stream, name+strconv.Itoa(number), part, 0); err != nil {
			for number++; isPermanent(err) && number < len(parts); number++ { // or they would take the next letter's room
				err = errors.Join(err, deleteSpare(ctx, stream, name+strconv.Itoa(number)))
			}
			return err
		}
	}
	return nil
}

// withSpareLetters adds a subscription's spare letters to those of the stream, oldest first.
func withSpareLetters(ctx context.Context, stream jetstream.Stream, subscription string, letters []driver.Letter) ([]driver.Letter, error) {
	names, err := spareNames(ctx, stream, spareLettersOf(subscription))
	if len(names) == 0 || err != nil {
		return letters, err
	}
	for _, name := range names {
		if !strings.HasSuffix(name, "~0") {
			continue
		}
		letter, err := getSpareLetter(ctx, stream, strings.TrimSuffix(name, "0"))
		if err != nil {
			return nil, err
		}
		if letter != nil && !slices.ContainsFunc(letters, func(l driver.Letter) bool { return l.Ref == letter.Ref }) {
			letters = append(letters, *letter)
		}
	}
	slices.SortStableFunc(letters, func(a, b driver.Letter) int { return a.At.Compare(b.At) })
	return letters, nil
}

// getSpareLetter returns nil if the letter has been removed.
func getSpareLetter(ctx context.Context, stream jetstream.Stream, name string) (*driver.Letter, error) {
	var text []byte
	for number := 0; !bytes.HasSuffix(text, []byte("}")) || !json.Valid(text); number++ {
		part, err := getSpare(ctx, stream, name+strconv.Itoa(number))
		if part == nil {
			return nil, err
		}
		text = append(text, part...)
	}
	var f storedLetter
	if err := json.Unmarshal(text, &f); err != nil {
		return nil, fmt.Errorf("the consumer %s0 holds no dead letter: %w", name, err)
	}
	return new(f.letter()), nil
}

func deleteSpareLetters(ctx context.Context, stream jetstream.Stream, letters []driver.Letter) error {
	names, err := spareNames(ctx, stream, spareLetterPrefix)
	if len(names) == 0 || err != nil {
		return err
	}
	unwanted := make(map[string]bool)
	for i := range letters {
		unwanted[spareLetterName(&letters[i])] = true
	}
	slices.Sort(names)
	for _, name := range names {
		if unwanted[name[:strings.LastIndexByte(name, '~')+1]] {
			if err := deleteSpare(ctx, stream, name); err != nil {
				return err
			}
		}
	}
	return nil
}
