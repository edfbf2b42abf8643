package service

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"
)

const (
	maxName    = 1024 // bytes of the name of a topic or subscriber
	maxBusName = 255

	// queuePrefix begins the names of the service's queues. Other programs may use it too.
	queuePrefix = "serve:"
)

// busTopic returns the topic on the bus that stands for a name. As a pattern it matches only itself,
// and no two names share one. It is the name, unless that is unusual.
func busTopic(name string) string {
	topic := escapeWords(name, func(word string) bool { return word == "*" || word == "#" })
	if len(topic) > maxBusName {
		return `\` + digest(name)
	}
	return topic
}

// busPattern returns the pattern that matches the bus topics of the names that pattern matches.
func busPattern(pattern string) string {
	return escapeWords(pattern, func(string) bool { return false })
}

// escapeWords puts a backslash before each word that is special or begins with one.
func escapeWords(text string, special func(word string) bool) string {
	if !strings.ContainsAny(text, `*#\`) {
		return text
	}
	words := strings.Split(text, ".")
	for i, word := range words {
		if special(word) || strings.HasPrefix(word, `\`) {
			words[i] = `\` + word
		}
	}
	return strings.Join(words, ".")
}

// queueName returns the name of a subscriber's queue, group and dead letters.
func queueName(topic, subscriber string) string {
	name := queuePrefix + url.PathEscape(topic) + "/" + url.PathEscape(subscriber)
	if len(name) > maxBusName {
		return queuePrefix + digest(name)
	}
	return name
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func checkLength(what, text string, limit int) error {
	if len(text) > limit {
		return invalid("the %s has %d bytes, and the limit is %d", what, len(text), limit)
	}
	return nil
}
