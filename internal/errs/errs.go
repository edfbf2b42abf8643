// Package errs has the errors that package mq exports and documents, for the packages that return them.
package errs

import "errors"

// These are returned bare.
var (
	ErrClosed            = errors.New("mq: bus is closed")
	ErrBadUnsubscription = errors.New("mq: already unsubscribed")
)

// These are wrapped in errors that name the cause.
var (
	ErrBadSubscription = errors.New("mq: bad subscription")
	ErrBadTopic        = errors.New("mq: bad topic")
	ErrBadValue        = errors.New("mq: bad value")
	ErrNoRoute         = errors.New("mq: no route")
	ErrFull            = errors.New("mq: backlog is full")
)
