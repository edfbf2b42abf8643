package matcher

import (
	"errors"
	"fmt"
	"strings"
)

// Syntax says how topics are split into words and which words of a pattern are wildcards.
// The zero Syntax is AMQP's: {Delimiter: ".", One: "*", Some: "#"}. Any other sets all three fields.
type Syntax struct {
	Delimiter string // separates words
	One       string // matches exactly one word
	Some      string // matches any number of words, including none
}

var amqp = Syntax{Delimiter: ".", One: "*", Some: "#"}

// Validate returns an error that names the cause if s cannot be used to write patterns.
func (s Syntax) Validate() error {
	s = s.orDefault()
	if s.Delimiter == "" {
		return errors.New("matcher: Syntax.Delimiter is empty; set all three fields or none")
	}
	for _, wildcard := range []struct{ field, text string }{{"One", s.One}, {"Some", s.Some}} {
		if wildcard.text == "" {
			return fmt.Errorf("matcher: Syntax.%s is empty; set all three fields or none", wildcard.field)
		}
		if !s.isOneWord(wildcard.text) {
			return fmt.Errorf("matcher: Syntax.%s %q would be split by the delimiter %q",
				wildcard.field, wildcard.text, s.Delimiter)
		}
	}
	if s.One == s.Some {
		return fmt.Errorf("matcher: Syntax.One and Syntax.Some are both %q", s.One)
	}
	return nil
}

// IsLiteral reports whether word, put into a pattern, stays one word that matches only itself.
// Check text from users with it before building a pattern from that text.
func (s Syntax) IsLiteral(word string) bool {
	s = s.orDefault()
	return word != s.One && word != s.Some && s.isOneWord(word)
}

// isOneWord looks past the end of text too: "#:" holds no "::", yet "#:" + "::" splits after "#".
func (s Syntax) isOneWord(text string) bool {
	return strings.Index(text+s.Delimiter, s.Delimiter) == len(text)
}

func (s Syntax) orDefault() Syntax {
	if s == (Syntax{}) {
		return amqp
	}
	return s
}
