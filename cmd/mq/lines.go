package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxLine = 8 << 20
	// Lines that have arrived together share a commit, up to these many, or about these many bytes.
	batchLines = 512
	batchBytes = 1 << 20
	// A pipe may never end, so its first lines are held back only so long, and up to so many bytes.
	precheckTime  = time.Second
	precheckBytes = 64 << 20
	// lineOverhead is what a line takes in memory besides its text.
	lineOverhead = 32
)

// toUTF8 removes a byte-order mark, and decodes UTF-16 if that is what the mark says.
func toUTF8() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// sendLines publishes the lines of input. It checks as many as it can before it publishes the first.
func (p *publisher) sendLines(ctx context.Context, input io.Reader) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%w (messages published before that: %d)", err, p.sent)
		}
	}()
	if file, ok := restOfFile(input); ok {
		if err := p.eachLine(io.NewSectionReader(file.Outer()), func([]byte) error { return context.Cause(ctx) }); err != nil {
			return err
		}
		input = file
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lines := make(chan []byte)
	var readErr error // set before lines is closed
	go func() {       // a read of standard input cannot be interrupted, so nothing waits for this
		defer close(lines)
		readErr = p.eachLine(input, func(line []byte) error {
			select {
			case lines <- bytes.Clone(line):
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		})
	}()
	held, more := gather(ctx, lines, precheckTime, precheckBytes)
	if !more && readErr != nil {
		return readErr
	}
	for {
		if err := p.sendInBatches(ctx, held); err != nil {
			return err
		}
		if !more {
			return readErr
		}
		held, more = gather(ctx, lines, time.Millisecond, batchBytes)
	}
}

// restOfFile returns what is left of input, if that is a file which can be read twice.
func restOfFile(input io.Reader) (*io.SectionReader, bool) {
	file, ok := input.(*os.File)
	if !ok {
		return nil, false
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 { // the files of /proc have no size
		return nil, false
	}
	at, err := file.Seek(0, io.SeekCurrent)
	return io.NewSectionReader(file, at, max(info.Size()-at, 0)), err == nil
}

// gather waits for a line, and returns it with those that follow within wait, up to about so many
// bytes. It reports false if lines is closed.
func gather(ctx context.Context, lines <-chan []byte, wait time.Duration, room int) (got [][]byte, more bool) {
	var enough <-chan time.Time
	for room > 0 {
		select {
		case line, more := <-lines:
			if !more {
				return got, false
			}
			if got, room = append(got, line), room-len(line)-lineOverhead; enough == nil {
				enough = time.After(wait)
			}
		case <-enough:
			return got, true
		case <-ctx.Done():
			return got, true
		}
	}
	return got, true
}

func (p *publisher) sendInBatches(ctx context.Context, lines [][]byte) error {
	for len(lines) > 0 && ctx.Err() == nil {
		n := 0
		for size := 0; n < min(len(lines), batchLines) && size < batchBytes; n++ {
			size += len(lines[n])
		}
		if err := p.send(ctx, lines[:n]); err != nil {
			return err
		}
		lines = lines[n:]
	}
	return context.Cause(ctx)
}

// eachLine calls use with each line that is a message, up to the first that is wrong. It must not
// keep the line.
func (p *publisher) eachLine(input io.Reader, use func(line []byte) error) error {
	scanner := bufio.NewScanner(transform.NewReader(input, toUTF8()))
	scanner.Buffer(nil, maxLine+len("\r\n"))
	number := 1
	for ; scanner.Scan() && scanner.Err() == nil; number++ { // after an error, the line may be cut short
		line := scanner.Bytes()
		if len(line) == 0 || p.asJSON() && len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		if err := p.check(line); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		if err := use(line); err != nil {
			return err
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is over the limit of %d bytes", number, maxLine)
	}
	return scanner.Err()
}
