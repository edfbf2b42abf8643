package bus

import (
	"cmp"
	"log/slog"
	"reflect"
	"strings"
)

// This file has the warnings about what is allowed, but probably a mistake. Each is given once.

// warnOfSkippedType logs a skip once for each pair of types. The Go type typ is nil if unknown.
func (b *Binding) warnOfSkippedType(topic, published string, typ reflect.Type) {
	if b.bus.log.first([3]string{"skip", published, b.param.Load().Label()}) {
		b.skipNoted.Store(true)
		b.warnOfSkip(topic, published, typ)
	}
}

// warnOfFirstSkip logs a subscription's first skip, unless it has taken a value before.
func (b *Binding) warnOfFirstSkip(topic, published string, typ reflect.Type) {
	if !b.skipNoted.Swap(true) && b.Stats().Accepted == 0 {
		b.warnOfSkip(topic, published, typ)
	}
}

func (b *Binding) warnOfSkip(topic, published string, typ reflect.Type) {
	t := b.param.Load()
	b.bus.logNow(slog.LevelWarn, "mq: skipping a type that the handler does not take; "+t.Hint(typ),
		slog.String("subscription", b.Name()), slog.String("topic", topic),
		slog.String("published", published), slog.String("handler", t.Label()))
}

// warnOfLiteral logs a pattern with a word that matches only itself, but looks like a wildcard.
func (b *Bus) warnOfLiteral(pattern string) {
	if !strings.ContainsAny(pattern, "*#>+") {
		return
	}
	delimiter := cmp.Or(b.Syntax.Delimiter, ".")
	for word := range strings.SplitSeq(pattern, delimiter) {
		if b.Syntax.IsLiteral(word) && looksLikeWildcard(word) && b.log.first([3]string{"pattern", pattern}) {
			b.logNow(slog.LevelWarn, "mq: a word of the pattern is no wildcard, and matches only itself; a wildcard is a whole word",
				slog.String("pattern", pattern), slog.String("word", word), slog.String("delimiter", delimiter),
				slog.String("one_word", cmp.Or(b.Syntax.One, "*")), slog.String("any_words", cmp.Or(b.Syntax.Some, "#")))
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
