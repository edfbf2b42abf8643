// Package zstd compresses the large bodies of another codec.
//
//	m := mq.NewMQ(mq.WithDriver(d), mq.WithCodec(zstd.Wrap(mq.Msgpack)))
//
// The bus sends a []byte or a string verbatim, past any codec, so those are never compressed. To
// compress one, put it into a struct.
//
// The content type is the inner codec's with the suffix "+zstd". A body of that type is a Zstandard
// frame if it starts with the frame's magic number, 28 B5 2F FD, and otherwise the inner codec's
// output as it is. Give consumers the codec before publishers: a bus that has it still reads plain
// MessagePack and JSON.
package zstd

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/mq/mq"
)

const (
	defaultThreshold = 1 << 10
	maxSize          = 64 << 20
)

// Wrap returns a codec that compresses inner's bodies of over 1 KiB. A body that has over 64 MiB
// when it is not compressed is refused with [mq.ErrTooLarge], in both directions. The codec starts
// no goroutine, and needs no closing. Wrap panics if inner is nil.
func Wrap(inner mq.Codec) mq.Codec { return WrapAbove(inner, defaultThreshold) }

// WrapAbove is [Wrap] with another threshold, in bytes. Readers need not use the same one.
func WrapAbove(inner mq.Codec, threshold int) mq.Codec {
	if inner == nil {
		panic("zstd: the inner codec is nil; give one such as mq.Msgpack")
	}
	media, parameters, found := strings.Cut(inner.ContentType(), ";")
	contentType := strings.TrimSpace(media) + "+zstd"
	if found {
		contentType += ";" + parameters
	}
	c := &codec{inner: inner, threshold: threshold, contentType: contentType}
	c.encoder = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithWindowSize(1<<20))
	})
	c.decoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxSize), zstd.WithDecoderConcurrency(0))
	})
	return c
}

type codec struct {
	inner       mq.Codec
	threshold   int
	contentType string

	// Both hold channels, so they are not shared between codecs, which may be in synctest bubbles.
	encoder func() (*zstd.Encoder, error)
	decoder func() (*zstd.Decoder, error)
}

var magic = []byte{0x28, 0xb5, 0x2f, 0xfd}

func (c *codec) ContentType() string { return c.contentType }

func (c *codec) Marshal(v any) ([]byte, error) {
	plain, err := c.inner.Marshal(v)
	if err != nil {
		return nil, err
	}
	if len(plain) > maxSize {
		return nil, fmt.Errorf("%w: the body has %d bytes before compression, and the limit is 64 MiB", mq.ErrTooLarge, len(plain))
	}
	ambiguous := bytes.HasPrefix(plain, magic) // sent as it is, it would be taken for a frame
	if len(plain) <= c.threshold && !ambiguous {
		return plain, nil
	}
	encoder, err := c.encoder()
	if err != nil {
		return nil, err
	}
	if packed := encoder.EncodeAll(plain, nil); len(packed) < len(plain) || ambiguous {
		return packed, nil
	}
	return plain, nil
}

func (c *codec) Unmarshal(data []byte, v any) error {
	if !bytes.HasPrefix(data, magic) {
		return c.inner.Unmarshal(data, v)
	}
	decoder, err := c.decoder()
	if err != nil {
		return err
	}
	switch plain, err := decoder.DecodeAll(data, nil); {
	case errors.Is(err, zstd.ErrDecoderSizeExceeded), errors.Is(err, zstd.ErrWindowSizeExceeded):
		return fmt.Errorf("%w: inflating the body needs more than 64 MiB", mq.ErrTooLarge)
	case err != nil:
		return fmt.Errorf("inflating the body: %w", err)
	default:
		return c.inner.Unmarshal(plain, v)
	}
}
