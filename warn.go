package mq

import (
	"cmp"
	"log/slog"
	"reflect"
	"strings"
)

// This file has the warnings about what is allowed, but probably a mistake. Each is given once.

// warnOfSkippedType logs a skip once for each pair of types. The Go type typ is nil if unknown.
func (in *inbox) warnOfSkippedType(topic, published string, typ reflect.Type) {
	if in.m.log.first([3]string{"skip", published, in.target.Load().label()}) {
		in.skipNoted.Store(true)
		in.warnOfSkip(topic, published, typ)
	}
}

// warnOfFirstSkip logs a subscription's first skip, unless it has taken a value before.
func (in *inbox) warnOfFirstSkip(topic, published string, typ reflect.Type) {
	if !in.skipNoted.Swap(true) && !in.HasTaken() {
		in.warnOfSkip(topic, published, typ)
	}
}

func (in *inbox) warnOfSkip(topic, published string, typ reflect.Type) {
	t := in.target.Load()
	in.m.logNow(slog.LevelWarn, "mq: skipping a type that the handler does not take; "+t.mend(typ),
		slog.String("subscription", in.Name()), slog.String("topic", topic),
		slog.String("published", published), slog.String("handler", t.label()))
}

// warnOfLiteral logs a pattern with a word that matches only itself, but looks like a wildcard.
func (m *MQ) warnOfLiteral(pattern string) {
	if !strings.ContainsAny(pattern, "*#>+") {
		return
	}
	delimiter := cmp.Or(m.syntax.Delimiter, ".")
	for word := range strings.SplitSeq(pattern, delimiter) {
		if m.syntax.IsLiteral(word) && looksLikeWildcard(word) && m.log.first([3]string{"pattern", pattern}) {
			m.logNow(slog.LevelWarn, "mq: a word of the pattern is no wildcard, and matches only itself; a wildcard is a whole word",
				slog.String("pattern", pattern), slog.String("word", word), slog.String("delimiter", delimiter),
				slog.String("one_word", cmp.Or(m.syntax.One, "*")), slog.String("any_words", cmp.Or(m.syntax.Some, "#")))
		}
	}
}

// looksLikeWildcard knows globs, and the wildcards of AMQP, NATS and MQTT. It lets names such as
// "c#", "c++" and "#general" be.
func looksLikeWildcard(word string) bool {
	for part := range strings.FieldsFuncSeq(word, func(r rune) bool { return r == '/' || r == '.' }) {
		if part == "+" || strings.Trim(part, "#>") == "" || strings.Contains(part, "*") ||
			len(part) > 2 && (strings.HasSuffix(part, "#") || strings.HasSuffix(part, ">") && !strings.Contains(part, "<")) {
			return true
		}
	}
	return false
}
