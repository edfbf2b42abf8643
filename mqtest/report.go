package mqtest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mq/mq"
)

// A report describes so many messages in full, and counts the rest.
const reportedMessages = 3

// A finding is a message that fails the test.
type finding struct {
	delivery
	topic, key string
	value      any
	problem    string
	errLabel   string
	err        error
}

func (b *Bus) letterReport(letters []*mq.DeadLetter) string {
	var findings []finding
	totals := make(map[string]int)
	for _, l := range letters {
		problem := "dead letter: " + string(l.Reason)
		if l.Reason == mq.ReasonKeyFailed {
			problem = "dead letter: an earlier message of its key failed, under WithFailKey"
		}
		totals[l.Subscription]++
		findings = append(findings, finding{delivery{l.Subscription, l.ID()}, l.Topic, l.Key, l.Value, problem, "cause", l.Err})
	}
	return b.report(fmt.Sprintf("the test ended with %s. If that is expected, call Settle and then TakeDeadLetters.",
		count(len(letters), "dead letter")), findings, totals)
}

// report describes the first findings, and says how many more of the totals each subscription has.
func (b *Bus) report(headline string, findings []finding, totals map[string]int) string {
	paragraphs := []string{"mqtest: " + headline}
	for _, f := range selection(findings) {
		paragraphs = append(paragraphs, b.describe(f))
		totals[f.subscription]--
	}
	maps.DeleteFunc(totals, func(_ string, n int) bool { return n <= 0 })
	var rest []string
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		rest = append(rest, fmt.Sprintf("%d in %q", totals[name], name))
	}
	if rest != nil {
		paragraphs = append(paragraphs, "Not shown: "+join(rest)+".")
	}
	return strings.Join(paragraphs, "\n\n")
}

// selection picks the findings to describe: the first of each subscription before any second one.
func selection(findings []finding) []finding {
	var firsts, seconds []finding
	seen := make(map[string]bool)
	for _, f := range findings {
		if !seen[f.subscription] {
			seen[f.subscription], firsts = true, append(firsts, f)
		} else if len(seconds) < reportedMessages {
			seconds = append(seconds, f)
		}
	}
	return slices.Concat(firsts, seconds)[:min(len(findings), reportedMessages)]
}

func (b *Bus) describe(f finding) string {
	subscription := fmt.Sprintf("%q", f.subscription)
	if lines, _ := b.origins.find(f.subscription); lines != nil {
		subscription += ", made at " + join(lines)
	}
	return table(slices.Concat(
		[]row{{"problem", f.problem}},
		errorRows(f.errLabel, f.err),
		[]row{{"subscription", subscription}},
		messageRows(f.topic, f.key, f.value),
		[]row{{"timeline", b.timeline(f.delivery)}},
	))
}

func messageRows(topic, key string, value any) []row {
	if key == "" {
		key = "none"
	} else {
		key = fmt.Sprintf("%q", clip(key))
	}
	return []row{{"topic", fmt.Sprintf("%q", topic)}, {"key", key}, {"value", showValue(value)}}
}

func errorRows(label string, err error) []row {
	if err == nil {
		return nil
	}
	rows := []row{{label, fmt.Sprint(err)}}
	if p, ok := errors.AsType[*mq.PanicError](err); ok {
		rows = append(rows, row{"stack", strings.Join(panicSite(string(p.Stack)), "\n")})
	}
	return rows
}

// A row is a label and a text, which may have several lines.
type row struct{ label, text string }

// table is align, indented.
func table(rows []row) string { return "  " + strings.ReplaceAll(align(rows), "\n", "\n  ") }

// align lays out rows in two columns, without those that have no text.
func align(rows []row) string {
	width := 0
	for _, r := range rows {
		width = max(width, utf8.RuneCountInString(r.label))
	}
	var lines []string
	for _, r := range rows {
		for line := range strings.Lines(r.text) {
			lines = append(lines, fmt.Sprintf("%-*s  %s", width, r.label, strings.TrimSuffix(line, "\n")))
			r.label = ""
		}
	}
	return strings.Join(lines, "\n")
}

// join lists the first few items.
func join(items []string) string {
	const most = 5
	if len(items) > most {
		items = append(items[:most:most], "…")
	}
	return strings.Join(items, ", ")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
