// Package interop runs other people's clients against amqptest, each in a process of its own.
// Its tests need the build tag interop, and `npm ci` in testdata.
package interop
