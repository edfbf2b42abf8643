package httpapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

const (
	maxBody = 8 << 20
	// Bodies past smallBody take turns, which bounds the memory of all requests together.
	smallBody      = 64 << 10
	maxLargeBodies = 16
)

var (
	buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

	errTooLarge = fmt.Errorf("the body is over the limit of %d bytes", maxBody)
)

// decode reads the body, which is one JSON value, into v. An empty body is an error that wraps io.EOF.
func (c *call) decode(v any) error {
	body := buffers.Get().(*bytes.Buffer)
	defer func() {
		if !c.large {
			body.Reset()
			buffers.Put(body)
		}
	}()
	if err := c.readBody(body); err != nil {
		return err
	}
	text := bytes.TrimSpace(body.Bytes())
	switch {
	case len(text) == 0:
		return mistake{io.EOF}
	case !utf8.Valid(text): // the decoder would replace the bytes, and so change the message
		return mistakef("the body is not UTF-8")
	}
	if err := json.Unmarshal(text, v); err != nil {
		return explainJSON(err)
	}
	return nil
}

// explainJSON says what is wrong in JSON's terms. The decoder's text follows, since blockqueue sends it.
func explainJSON(err error) error {
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return mistakef("the body is not JSON: %w", err)
	}
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return mistake{err}
	}
	place := "the body"
	if wrong.Field != "" {
		place = strconv.Quote(wrong.Field)
	}
	found := cmp.Or(jsonKinds[wrong.Value], strings.TrimPrefix(wrong.Value, "number "))
	return mistakef("%s has %.32s where %s belongs: %w", place, found, cmp.Or(goKinds[wrong.Type.Kind()], "a string"), err)
}

var (
	jsonKinds = map[string]string{"object": "an object", "array": "an array", "string": "a string", "number": "a number", "bool": "a boolean"}
	goKinds   = map[reflect.Kind]string{reflect.Struct: "an object", reflect.Slice: "an array", reflect.Int: "an integer", reflect.Bool: "true or false"}
)

// decodeOptional is decode for a body that may be left out.
func (c *call) decodeOptional(v any) error {
	if err := c.decode(v); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (c *call) readBody(into *bytes.Buffer) error {
	if c.ContentLength > maxBody {
		return errTooLarge
	}
	n, err := into.ReadFrom(io.LimitReader(c.Body, smallBody))
	if n == smallBody && err == nil {
		select {
		case c.api.largeBodies <- struct{}{}:
			c.large = true
		case <-time.After(readTimeout / 2):
			return errors.New("too many large requests are under way")
		}
		_, err = into.ReadFrom(io.LimitReader(c.Body, maxBody-smallBody+1))
	}
	switch {
	case err != nil:
		return mistakef("reading the body: %w", err)
	case into.Len() > maxBody:
		return errTooLarge
	}
	return nil
}

// A duration is a Go duration in a JSON string.
type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = duration(parsed)
	return err
}
