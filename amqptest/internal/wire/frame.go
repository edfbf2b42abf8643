// Package wire reads and writes AMQP 0-9-1, in RabbitMQ's dialect.
//
// A method is a struct whose fields, in order, are its encoding: one decoder and one encoder
// walk them all. See [Method].
package wire

import (
	"encoding/binary"
	"io"
	"slices"
)

// ProtocolHeader opens every connection.
const ProtocolHeader = "AMQP\x00\x00\x09\x01"

// FrameType says what a frame's payload holds.
type FrameType uint8

// The frame types.
const (
	FrameMethod    FrameType = 1
	FrameHeader    FrameType = 2
	FrameBody      FrameType = 3
	FrameHeartbeat FrameType = 8
)

const (
	frameEnd      = 0xCE
	prefixSize    = 7 // type, channel and payload size
	frameOverhead = prefixSize + 1
)

// Frame is the unit of transfer.
type Frame struct {
	Type    FrameType
	Channel uint16
	Payload []byte
}

// Reader splits a stream into frames.
type Reader struct {
	source io.Reader
	prefix [prefixSize]byte
	buffer []byte
}

// NewReader reads frames from source, which should be buffered.
func NewReader(source io.Reader) *Reader { return &Reader{source: source} }

// Next returns the next frame, whose payload is valid until the following call. A frame that
// is malformed, or announces more than limit bytes, gives an [*Error] and leaves the stream
// out of step. Like RabbitMQ, it leaves the frame's own 8 bytes out of the count.
func (r *Reader) Next(limit int) (Frame, error) {
	if _, err := io.ReadFull(r.source, r.prefix[:]); err != nil {
		return Frame{}, err
	}
	d := decoder{rest: r.prefix[:]}
	frame := Frame{Type: FrameType(d.uint8()), Channel: d.uint16()}
	size := d.uint32()
	switch frame.Type {
	case FrameMethod, FrameHeader, FrameBody, FrameHeartbeat:
	default:
		return Frame{}, FrameError.Errorf("unknown frame type %d", frame.Type)
	}
	if int64(size) > int64(limit) {
		return Frame{}, FrameError.Errorf("a frame of %d bytes is over the limit of %d", size, limit)
	}

	r.buffer = slices.Grow(r.buffer[:0], int(size)+1)[:size+1]
	if _, err := io.ReadFull(r.source, r.buffer); err != nil {
		return Frame{}, err
	}
	if end := r.buffer[size]; end != frameEnd {
		return Frame{}, FrameError.Errorf("a frame ends in %#02x instead of %#02x", end, frameEnd)
	}
	frame.Payload = r.buffer[:size]
	return frame, nil
}

// AppendFrame appends a frame with the given payload.
func AppendFrame(b []byte, f Frame) []byte {
	return appendFrame(b, f.Type, f.Channel, func(b []byte) []byte { return append(b, f.Payload...) })
}

func appendFrame(b []byte, typ FrameType, channel uint16, payload func([]byte) []byte) []byte {
	b = binary.BigEndian.AppendUint16(append(b, byte(typ)), channel)
	return append(appendSized(b, payload), frameEnd)
}
