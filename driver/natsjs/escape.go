package natsjs

import (
	"net/url"
	"strings"
)

// An alphabet is the bytes that stand for themselves in some place. Others are percent-encoded.
type alphabet [256]bool

var (
	inSubject     = printableExcept(" *>")
	inHeaderName  = printableExcept(` "(),/:;<=>?@[\]{}`)
	inHeaderValue = printableExcept("")
)

func printableExcept(special string) *alphabet {
	var a alphabet
	for b := ' '; b <= '~'; b++ {
		a[b] = b != '%' && !strings.ContainsRune(special, b)
	}
	return &a
}

// escape also encodes a space at either end, where clients would trim it.
func (a *alphabet) escape(s string) string {
	var out []byte
	for i := range len(s) {
		switch b := s[i]; {
		case !a[b] || b == ' ' && (i == 0 || i == len(s)-1):
			if out == nil {
				out = append(make([]byte, 0, len(s)+16), s[:i]...)
			}
			out = appendEscaped(out, b)
		case out != nil:
			out = append(out, b)
		}
	}
	if out == nil {
		return s
	}
	return string(out)
}

func appendEscaped(out []byte, b byte) []byte {
	const digits = "0123456789ABCDEF"
	return append(out, '%', digits[b>>4], digits[b&15])
}

// unescape leaves text alone that is not well encoded, such as another program's "100%".
func unescape(s string) string {
	if strings.Contains(s, "%") {
		if plain, err := url.PathUnescape(s); err == nil {
			return plain
		}
	}
	return s
}

// emptyName stands for an empty word or header name, which NATS cannot spell.
const emptyName = "%"

func (a *alphabet) escapeName(s string) string {
	if s == "" {
		return emptyName
	}
	return a.escape(s)
}

func unescapeName(s string) string {
	if s == emptyName {
		return ""
	}
	return unescape(s)
}
