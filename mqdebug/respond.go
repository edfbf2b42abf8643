package mqdebug

import (
	"crypto/sha256"
	_ "embed" // for the parts of the page
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
)

var (
	//go:embed page/page.html
	markup string
	//go:embed page/page.css
	style string
	//go:embed page/page.js
	script string
)

// document is the page, which holds nothing of any bus, and a policy that allows only its own parts.
type document struct{ html, policy string }

var page = sync.OnceValue(func() document {
	// A browser hashes the text after it has made line ends uniform.
	uniform := strings.NewReplacer("\r\n", "\n")
	style, script := uniform.Replace(style), uniform.Replace(script)
	inline := strings.NewReplacer("<style>", "<style>"+style, "<script>", "<script>"+script)
	return document{
		html: inline.Replace(markup),
		policy: "default-src 'none'; script-src " + hashSource(script) + "; style-src " + hashSource(style) +
			"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'" +
			"; require-trusted-types-for 'script'; trusted-types 'none'",
	}
})

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func writePage(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = io.WriteString(w, page().html) // fails only if the reader has left
}

func writeJSON(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(v) // fails only if the reader has left
}

// A refusal is an error in the request. Any other error is the bus's, or its broker's.
type refusal struct {
	status int
	error
}

func refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Errorf(format, args...)}
}

func writeError(w http.ResponseWriter, err error) {
	status := http.StatusServiceUnavailable
	if r, ok := errors.AsType[refusal](err); ok {
		status = r.status
	}
	if status == http.StatusMethodNotAllowed {
		w.Header().Set("Allow", "GET, HEAD, POST")
	}
	writeJSON(w, status, map[string]string{"error": errorText(err)})
}
