package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"unicode/utf8"

	"github.com/urfave/cli/v3"
	"golang.org/x/term"

	"github.com/mq/mq"
)

// onTerminal is the key, in the root command's metadata, of whether the output is a terminal.
const onTerminal = "terminal"

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func jsonFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print JSON lines, even to a terminal"}
}

// show prints one result: as its String for a person, and otherwise as JSON.
func show(cmd *cli.Command, result fmt.Stringer) error {
	root := cmd.Root()
	if root.Metadata[onTerminal] == true && !cmd.Bool("json") {
		_, err := fmt.Fprintln(root.Writer, result)
		return err
	}
	encoder := json.NewEncoder(root.Writer)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// A messageLine is a message as tail and dead list print it. It has one of Value, Base64 and GoValue.
type messageLine struct {
	ID      string            `json:"id"`
	Topic   string            `json:"topic"`
	Key     string            `json:"key,omitempty"`
	Type    string            `json:"type,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Value   json.RawMessage   `json:"value,omitempty"`
	Base64  []byte            `json:"base64,omitempty"`   // a body that is not UTF-8
	GoValue string            `json:"go_value,omitempty"` // a value that JSON cannot hold, such as NaN
}

func lineOf(msg mq.Message[any]) messageLine {
	line := messageLine{ID: msg.ID(), Topic: msg.Topic, Key: msg.Key, Type: msg.Type(), Headers: maps.Collect(msg.Headers())}
	value := msg.Value
	if body, ok := value.([]byte); ok {
		value = string(body)
	}
	var err error
	if text, ok := value.(string); ok && !utf8.ValidString(text) {
		line.Base64 = []byte(text)
	} else if line.Value, err = json.Marshal(value); err != nil {
		line.GoValue = fmt.Sprint(value)
	}
	return line
}

func (l messageLine) String() string {
	text := fmt.Sprintf("%q", l.Topic)
	if l.Key != "" {
		text += fmt.Sprintf(" key=%q", l.Key)
	}
	if l.Type != "" {
		text += fmt.Sprintf(" type=%q", l.Type)
	}
	if l.Value != nil {
		return fmt.Sprintf("%s %s", text, l.Value)
	}
	return fmt.Sprintf("%s %q", text, string(l.Base64)+l.GoValue)
}
