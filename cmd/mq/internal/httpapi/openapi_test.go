package httpapi

import (
	"encoding/json"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

func TestOpenAPIHasExactlyTheRoutes(t *testing.T) {
	var doc struct{ Paths map[string]map[string]any }
	require.NoError(t, yaml.Unmarshal(openAPI, &doc))

	var described, served []string
	for path, item := range doc.Paths {
		delete(item, "parameters")
		for method := range item {
			described = append(described, strings.ToUpper(method)+" "+path)
		}
	}
	for _, route := range append(Routes(nil, nil), WatchRoutes(http.NotFoundHandler(), http.NotFoundHandler())...) {
		served = append(served, route.Method+" "+route.Path)
	}
	assert.ElementsMatch(t, served, described)
}

func TestOpenAPIIsServed(t *testing.T) {
	withRig(t, func(r *rig) { assert.Equal(r, openAPI, r.do("GET /openapi.yaml", "").Body.Bytes()) })
}

var repliesFile = flag.String("replies", "", "append the replies to this `file`, which integration/command checks against the OpenAPI file")

// recordReply appends a reply to the file of -replies as one line of JSON, if a route has given it.
func recordReply(t *testing.T, request *http.Request, w *httptest.ResponseRecorder) {
	if *repliesFile == "" || request.Pattern == "" || w.Code == http.StatusMethodNotAllowed {
		return
	}
	file, err := os.OpenFile(*repliesFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if !assert.NoError(t, err) {
		return
	}
	defer file.Close()
	assert.NoError(t, json.NewEncoder(file).Encode(map[string]any{
		"Test": t.Name(), "Method": request.Method, "Pattern": request.Pattern, "Status": w.Code, "Header": w.Header(), "Body": w.Body.Bytes(),
	}))
}
