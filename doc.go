// Package mq is an in-process message bus.
package mq
