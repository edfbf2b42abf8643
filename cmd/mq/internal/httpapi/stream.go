package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"
	"unicode/utf8"
)

const (
	// replyBudget is for all large replies together, until their clients have taken them.
	replyBudget = 64 << 20
	// A client that takes no piece of its reply for stallTimeout is cut off, which frees its share.
	piece        = 32 << 10
	stallTimeout = 10 * time.Second
)

func (c *call) reserveReply(size int) error {
	ctx, cancel := context.WithTimeout(c.Context(), 2*stallTimeout)
	defer cancel()
	if c.replyShare.Reserve(ctx, size) != nil {
		return errors.New("too many large replies are under way")
	}
	return nil
}

// A stream is a reply's list of messages. It is encoded as it is written, since JSON can take six
// times the room of its text.
type stream func(send func(element) error) error

type element struct {
	id, text string
	more     any // a struct of further fields, or nil
}

func (c *call) stream(w *pacedWriter, elements stream) {
	const opening = `{"message":"success","data":[`
	w.Header()["Content-Type"] = jsonType
	begun := false
	err := elements(func(e element) error {
		if begun {
			w.text(",")
		} else {
			w.text(opening)
		}
		begun = true
		e.writeTo(w)
		return w.err
	})
	switch {
	case w.err != nil: // the client has gone
	case err != nil && begun:
		c.logFault(err)
		panic(http.ErrAbortHandler) // or the client would take the list for whole
	case err != nil:
		c.fail(w, err)
	case begun:
		w.text("]}\n")
	default:
		w.text(opening + "]}\n")
	}
}

func (e element) writeTo(w *pacedWriter) {
	w.text(`{"id":"`)
	w.escaped(e.id)
	w.text(`","message":"`)
	w.escaped(e.text)
	w.text(`"`)
	if e.more != nil {
		w.text(",")
		w.inside(e.more)
	}
	w.text("}")
}

// A pacedWriter gives its client stallTimeout for each piece, and writeTimeout for all. After an
// error it writes nothing more.
type pacedWriter struct {
	http.ResponseWriter
	end, renewed time.Time
	err          error
}

func pace(w http.ResponseWriter) *pacedWriter {
	return &pacedWriter{ResponseWriter: w, end: time.Now().Add(writeTimeout)}
}

func (w *pacedWriter) Write(p []byte) (int, error) {
	for part := range slices.Chunk(p, piece) {
		if w.err != nil {
			break
		}
		if now := time.Now(); now.Sub(w.renewed) > time.Second && now.Before(w.end) {
			w.renewed = now
			_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(now.Add(stallTimeout)) // a recorder has none
		}
		_, w.err = w.ResponseWriter.Write(part)
	}
	if w.err != nil {
		return 0, w.err
	}
	return len(p), nil
}

func (w *pacedWriter) text(s string) { _, _ = io.WriteString(w, s) }

// escaped writes s as the inside of a JSON string.
func (w *pacedWriter) escaped(s string) {
	for s != "" && w.err == nil {
		n := min(len(s), piece)
		for n < len(s) && !utf8.RuneStart(s[n]) {
			n++
		}
		w.inside(s[:n])
		s = s[n:]
	}
}

// inside writes a string or a struct as JSON, without the quotes or braces around it.
func (w *pacedWriter) inside(v any) {
	encoded, err := json.Marshal(v)
	if err != nil {
		w.err = err
		return
	}
	_, _ = w.Write(encoded[1 : len(encoded)-1])
}
