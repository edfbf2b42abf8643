package httpapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/mq/mq/cmd/mq/internal/budget"
)

const (
	maxBody = 8 << 20
	// bodyBudget is for all large bodies together. Each is copied several times on its way to disk.
	bodyBudget = 8 * maxBody
)

var (
	buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

	errTooLarge = fmt.Errorf("the body is over the limit of %d bytes", maxBody)
)

// decode reads the body, which is one JSON value, into v.
func (c *call) decode(v any) error {
	return c.useBody(func(text []byte) error {
		if len(text) == 0 {
			return badRequest{io.EOF}
		}
		return unmarshal(text, v)
	})
}

// decodeOptional is decode for a body that may be left out.
func (c *call) decodeOptional(v any) error {
	return c.useBody(func(text []byte) error {
		if len(text) == 0 || string(text) == "null" {
			return nil
		}
		return unmarshal(text, v)
	})
}

// useBody calls use with the body, which it must not keep.
func (c *call) useBody(use func(text []byte) error) error {
	body := buffers.Get().(*bytes.Buffer)
	defer func() {
		if body.Len() < budget.Free {
			body.Reset()
			buffers.Put(body)
		}
	}()
	if err := c.readBody(body); err != nil {
		return err
	}
	return use(bytes.TrimSpace(bytes.TrimPrefix(body.Bytes(), []byte("\ufeff"))))
}

func (c *call) readBody(into *bytes.Buffer) error {
	if c.ContentLength > maxBody {
		return errTooLarge
	}
	n, err := into.ReadFrom(io.LimitReader(c.Body, budget.Free))
	if n == budget.Free && err == nil {
		size := int(c.ContentLength)
		if size < 0 {
			size = maxBody
		}
		ctx, cancel := context.WithTimeout(c.Context(), readTimeout/2)
		defer cancel()
		if c.bodyShare.Reserve(ctx, size) != nil {
			return errors.New("too many large requests are under way")
		}
		into.Grow(int(max(c.ContentLength-n, 0)) + bytes.MinRead)
		_, err = into.ReadFrom(io.LimitReader(c.Body, maxBody-n+1))
	}
	switch {
	case err != nil:
		return badRequestf("reading the body: %w", err)
	case into.Len() > maxBody:
		return errTooLarge
	}
	return nil
}
