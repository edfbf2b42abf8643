package service

import (
	"context"
	"iter"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/sqldb"
)

// LetterPageBytes is about how much of the dead letters one request has in memory.
const LetterPageBytes = 8 << 20

// chosenLetter is the key, in a context, of the one letter that the ackIndex is to list.
type chosenLetter struct{}

// Letters implements driver.Driver. It ends with the letter that takes it to LetterPageBytes.
func (index *ackIndex) Letters(ctx context.Context, subscription string, limit int) (page []driver.Letter, _ error) {
	if chosen, ok := ctx.Value(chosenLetter{}).(driver.Letter); ok {
		return []driver.Letter{chosen}, nil
	}
	size := 0
	for letter, err := range index.eachLetter(ctx, subscription) {
		if err != nil {
			return nil, err
		}
		page = append(page, letter)
		if size += letter.Size(); len(page) == limit || size >= LetterPageBytes {
			break
		}
	}
	return page, nil
}

// openLetter returns the bus's form of a stored letter, which the bus makes only of what it lists.
func (s *Service) openLetter(ctx context.Context, stored driver.Letter) (*mq.DeadLetter, error) {
	found, err := s.bus.ListDeadLetters(context.WithValue(ctx, chosenLetter{}, stored), stored.Subscription, 1)
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

// eachLetter yields a subscription's letters, oldest first, and has one page in memory at a time.
func (index *ackIndex) eachLetter(ctx context.Context, subscription string) iter.Seq2[driver.Letter, error] {
	return func(yield func(driver.Letter, error) bool) {
		for after := (sqldb.LetterCursor{}); ; {
			brief, cancel := context.WithTimeout(ctx, storeTimeout)
			page, next, err := index.LettersAfter(brief, subscription, after)
			cancel()
			if err != nil {
				yield(driver.Letter{}, err)
			}
			if len(page) == 0 {
				return
			}
			for _, letter := range page {
				if !yield(letter, nil) {
					return
				}
			}
			after = next
		}
	}
}
