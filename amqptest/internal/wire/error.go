package wire

import "fmt"

// Code is an AMQP reply code.
type Code uint16

// The reply codes that the server uses.
const (
	NoRoute            Code = 312
	ConnectionForced   Code = 320
	AccessRefused      Code = 403
	NotFound           Code = 404
	ResourceLocked     Code = 405
	PreconditionFailed Code = 406
	FrameError         Code = 501
	CommandInvalid     Code = 503
	ChannelError       Code = 504
	UnexpectedFrame    Code = 505
	NotAllowed         Code = 530
	NotImplemented     Code = 540
	InternalError      Code = 541
)

var codeNames = map[Code]string{
	NoRoute:            "NO_ROUTE",
	ConnectionForced:   "CONNECTION_FORCED",
	AccessRefused:      "ACCESS_REFUSED",
	NotFound:           "NOT_FOUND",
	ResourceLocked:     "RESOURCE_LOCKED",
	PreconditionFailed: "PRECONDITION_FAILED",
	FrameError:         "FRAME_ERROR",
	CommandInvalid:     "COMMAND_INVALID",
	ChannelError:       "CHANNEL_ERROR",
	UnexpectedFrame:    "UNEXPECTED_FRAME",
	NotAllowed:         "NOT_ALLOWED",
	NotImplemented:     "NOT_IMPLEMENTED",
	InternalError:      "INTERNAL_ERROR",
}

func (c Code) String() string { return codeNames[c] }

// ChannelOnly reports whether an error with this code, raised on a channel, spares the connection.
func (c Code) ChannelOnly() bool { return c >= AccessRefused && c <= PreconditionFailed }

// Errorf returns an [*Error] with this code.
func (c Code) Errorf(format string, args ...any) error {
	return &Error{Code: c, Detail: fmt.Sprintf(format, args...)}
}

// Error is an AMQP exception: it closes a channel or a connection.
type Error struct {
	Code   Code
	Detail string
}

// Error returns the reply text.
func (e *Error) Error() string { return e.Code.String() + " - " + e.Detail }

// Reason is the body of connection.close and channel.close.
type Reason struct {
	Code  Code
	Text  string
	Cause ID // the method that failed, if any
}
