package otelmq

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/mq/mq"
)

// causes are values of error.type. The first that fits is taken.
var causes = []struct {
	err  error
	name string
}{
	{mq.ErrFull, "full"},
	{mq.ErrNoRoute, "no_route"},
	{mq.ErrTooLarge, "too_large"},
	{mq.ErrBadValue, "bad_value"},
	{mq.ErrMQClosed, "closed"},
	{mq.ErrLeaseLost, "lease_lost"},
	{context.DeadlineExceeded, "timeout"},
	{context.Canceled, "canceled"},
}

// errorType classifies err, from a fixed list, since it becomes a label.
func errorType(err error) attribute.KeyValue {
	if _, ok := errors.AsType[*mq.PanicError](err); ok {
		return semconv.ErrorTypeKey.String("panic")
	}
	if mq.OutcomeOf(err) == mq.OutcomeRejected {
		return semconv.ErrorTypeKey.String("rejected")
	}
	for _, cause := range causes {
		if errors.Is(err, cause.err) {
			return semconv.ErrorTypeKey.String(cause.name)
		}
	}
	return semconv.ErrorTypeOther
}

// failure returns a handler's result, unless that only defers the message.
func failure(err error) error {
	if mq.OutcomeOf(err) == mq.OutcomeDeferred {
		return nil
	}
	return err
}

// batchFailure puts the first member that has failed, if any has, in the place of a [mq.BatchError].
func batchFailure(err error) error {
	members, partial := errors.AsType[mq.BatchError](err)
	if _, panicked := errors.AsType[*mq.PanicError](err); panicked || !partial {
		return err
	}
	for _, i := range slices.Sorted(maps.Keys(members)) {
		if err := failure(members[i]); err != nil {
			return fmt.Errorf("member %d of the batch: %w", i, err)
		}
	}
	return nil
}

// fail marks span as failed, and returns its error.type.
func fail(span trace.Span, err error) attribute.KeyValue {
	kind := errorType(err)
	if span.IsRecording() {
		span.SetAttributes(kind)
		span.SetStatus(codes.Error, text(fmt.Sprint(err))) // fmt survives an Error method that panics
	}
	return kind
}
