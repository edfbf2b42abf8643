package natsjs

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mq/mq/driver"
)

// A namespace names an application's streams and subjects:
//
//	NS.msg.SHARD.TOPIC           a message for every queue whose patterns match
//	NS.to.QUEUE.SHARD.TOPIC      a message for one queue
//	NS.letter.SUBSCRIPTION.REF.N a dead letter
//	NS.roster.QUEUE              word that a queue's roster has changed
type namespace string

func (ns namespace) messageStream() string { return string(ns) + "_messages" }
func (ns namespace) letterStream() string  { return string(ns) + "_letters" }
func (ns namespace) rosterBucket() string  { return string(ns) + "_rosters" }
func (ns namespace) rosterStream() string  { return "KV_" + ns.rosterBucket() }

func (ns namespace) subject(tokens ...string) string {
	return string(ns) + "." + strings.Join(tokens, ".")
}

// messageSubjects lists the shards, so that a message for one that no partition reads is refused.
func (ns namespace) messageSubjects() []string {
	subjects := []string{ns.subject("to", ">")}
	for shard := range driver.Shards {
		subjects = append(subjects, ns.subject("msg", strconv.Itoa(shard), ">"))
	}
	return subjects
}

func (ns namespace) subjectOf(m *driver.Message) string {
	route := ".msg."
	if m.Queue != "" {
		route = ".to." + tokenOf(m.Queue) + "."
	}
	return string(ns) + route + strconv.Itoa(m.Shard()) + "." + spellTopic(m.Topic)
}

// parse is the inverse of subjectOf.
func (ns namespace) parse(subject string) (topic string, addressed bool) {
	rest := subject[min(len(ns)+1, len(subject)):]
	route, rest, _ := strings.Cut(rest, ".")
	if addressed = route == "to"; addressed {
		_, rest, _ = strings.Cut(rest, ".")
	}
	_, rest, _ = strings.Cut(rest, ".")
	if !strings.Contains(rest, "%") {
		return rest, addressed
	}
	return mapWords(rest, unescapeName), addressed
}

func spellTopic(topic string) string {
	if topic != "" && topic[0] != '.' && topic[len(topic)-1] != '.' && !strings.Contains(topic, "..") {
		return inSubject.escape(topic)
	}
	return mapWords(topic, inSubject.escapeName)
}

func mapWords(topic string, f func(string) string) string {
	words := strings.Split(topic, ".")
	for i, word := range words {
		words[i] = f(word)
	}
	return strings.Join(words, ".")
}

var plainName = regexp.MustCompile(`^[a-z0-9-]{1,64}$`)

// tokenOf returns what stands for the name of a queue or subscription. It is also part of a file
// name on the server, so it must be short and not depend on case.
func tokenOf(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	hint := []byte(name[:min(len(name), 32)])
	for i, b := range hint {
		switch {
		case 'A' <= b && b <= 'Z':
			hint[i] += 'a' - 'A'
		case (b < 'a' || b > 'z') && (b < '0' || b > '9'):
			hint[i] = '-'
		}
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s_%x", hint, sum[:16])
}

func consumerName(token string, partition int) string { return token + "_" + strconv.Itoa(partition) }

// usedBy reports whether a subject is one that opening or reading a queue sends to.
func (ns namespace) usedBy(q *driver.Queue, subject string) bool {
	token, words := tokenOf(q.Name), strings.Split(subject, ".")
	for i := range len(words) - 1 {
		switch next := words[i+1]; {
		case words[i] == "DELETE":
			return false // the queue is read just as well
		case words[i] == ns.messageStream():
			return next[:max(strings.LastIndexByte(next, '_'), 0)] == token
		case words[i] == ns.rosterBucket():
			return next == token
		case words[i] == ns.rosterStream() && strings.HasPrefix(next, spareMembershipsOf(token)):
			return true
		}
	}
	return words[len(words)-1] == ns.rosterStream() && queueSettingsOf(q).kind == ordered
}

// filters returns the subjects that a partition of q reads.
func (ns namespace) filters(q *driver.Queue, partition int) []string {
	shards := []string{"*"}
	if q.Partitions > 1 {
		shards = nil
		for shard := partition; shard < driver.Shards; shard += q.Partitions {
			shards = append(shards, strconv.Itoa(shard))
		}
	}
	var filters []string
	token, topics := tokenOf(q.Name), topicFilters(q.Patterns)
	for _, shard := range shards {
		filters = append(filters, ns.subject("to", token, shard, ">"))
		for _, topic := range topics {
			filters = append(filters, ns.subject("msg", shard, topic))
		}
	}
	return filters
}

// topicFilters returns filters that take all that the patterns match. They take more where a # is
// followed by other words. None covers another, which the server would refuse.
func topicFilters(patterns []string) []string {
	var all [][]string
	for _, pattern := range patterns {
		all = append(all, translate(pattern)...)
	}
	slices.SortFunc(all, slices.Compare)
	all = slices.CompactFunc(all, slices.Equal)
	var filters []string
	for _, narrow := range all {
		if !slices.ContainsFunc(all, func(wide []string) bool { return covers(wide, narrow) && !slices.Equal(wide, narrow) }) {
			filters = append(filters, strings.Join(narrow, "."))
		}
	}
	return filters
}

func translate(pattern string) [][]string {
	words := strings.Split(pattern, ".")
	var tokens []string
	for i, word := range words {
		switch word {
		case "*":
			tokens = append(tokens, word)
		case "#": // unlike >, it also matches no word at all
			longer := append(slices.Clip(tokens), ">")
			if i == 0 || hasWordsAfterHash(words) {
				return [][]string{longer}
			}
			return [][]string{tokens, longer}
		default:
			tokens = append(tokens, inSubject.escapeName(word))
		}
	}
	return [][]string{tokens}
}

func hasWordsAfterHash(words []string) bool {
	first := slices.Index(words, "#")
	return first >= 0 && slices.ContainsFunc(words[first:], func(w string) bool { return w != "#" })
}

// looseFilters are those of a queue's filters that take topics which its patterns do not match.
type looseFilters [][]string

func looseFiltersOf(patterns []string) (loose looseFilters) {
	for _, pattern := range patterns {
		if hasWordsAfterHash(strings.Split(pattern, ".")) {
			loose = append(loose, translate(pattern)...)
		}
	}
	return loose
}

// take reports whether a topic may have reached the queue only because the driver asked for too much.
// The empty topic has no words, but its subject has one.
func (loose looseFilters) take(topic string) bool {
	if topic == "" || len(loose) == 0 {
		return topic == ""
	}
	tokens := strings.Split(spellTopic(topic), ".")
	return slices.ContainsFunc(loose, func(filter []string) bool { return covers(filter, tokens) })
}

// covers reports whether one filter takes every subject that another does.
func covers(wide, narrow []string) bool {
	for i, token := range wide {
		switch {
		case i == len(narrow):
			return false
		case token == ">":
			return true
		case narrow[i] == ">" || token != "*" && token != narrow[i]:
			return false
		}
	}
	return len(wide) == len(narrow)
}
