package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	maxLine = 8 << 20
	// Lines that have arrived together share a commit, up to these many, or about these many bytes.
	batchLines = 512
	batchBytes = 1 << 20

	byteOrderMark = "\ufeff"
)

// sendLines publishes each line as soon as it can, up to the first that is wrong.
func (p *publisher) sendLines(ctx context.Context, input io.Reader) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lines := make(chan []byte)
	var readErr error
	go func() { // a read of standard input cannot be interrupted, so nothing waits for this
		defer close(lines)
		readErr = p.readLines(ctx, input, lines)
	}()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case line, more := <-lines:
			if !more {
				return readErr
			}
			if err := p.send(ctx, gather(line, lines)); err != nil {
				return err
			}
		}
	}
}

// gather returns first and the lines that follow it within a millisecond.
func gather(first []byte, lines <-chan []byte) [][]byte {
	batch, size, enough := [][]byte{first}, len(first), time.After(time.Millisecond)
	for len(batch) < batchLines && size < batchBytes {
		select {
		case line, more := <-lines:
			if !more {
				return batch
			}
			batch, size = append(batch, line), size+len(line)
		case <-enough:
			return batch
		}
	}
	return batch
}

func (p *publisher) readLines(ctx context.Context, input io.Reader, lines chan<- []byte) error {
	scanner := bufio.NewScanner(input)
	scanner.Buffer(nil, maxLine)
	number := 1
	for ; scanner.Scan(); number++ {
		line := bytes.Clone(scanner.Bytes())
		if number == 1 {
			line = bytes.TrimPrefix(line, []byte(byteOrderMark))
		}
		if len(line) == 0 {
			continue
		}
		if err := p.check(line); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		select {
		case lines <- line:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is over the limit of %d bytes", number, maxLine)
	}
	return scanner.Err()
}
