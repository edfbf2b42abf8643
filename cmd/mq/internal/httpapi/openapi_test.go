package httpapi

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var spec = sync.OnceValues(func() (*openapi3.T, error) { return openapi3.NewLoader().LoadFromData(openAPI) })

func TestOpenAPIHasExactlyTheRoutes(t *testing.T) {
	doc, err := spec()
	require.NoError(t, err)
	require.NoError(t, doc.Validate(t.Context()))

	var described, served []string
	for path, item := range doc.Paths.Map() {
		for method := range item.Operations() {
			described = append(described, method+" "+path)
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

func TestAReplyOfAnotherShapeDoesNotConform(t *testing.T) {
	request := newRequest(t.Context(), "GET /health", nil)
	request.Pattern = "/health"
	for status, body := range map[int]envelope{http.StatusOK: {Message: "success", Data: 1}, http.StatusTeapot: {Message: "success"}} {
		w := httptest.NewRecorder()
		reply(w, status, body)
		assert.Error(t, conforms(request, w))
	}
}

// conforms checks the status and body of a reply, if a route has given it.
func conforms(request *http.Request, w *httptest.ResponseRecorder) error {
	doc, err := spec()
	if err != nil || request.Pattern == "" || w.Code == http.StatusMethodNotAllowed {
		return err
	}
	item := doc.Paths.Value(strings.TrimSuffix(request.Pattern, "/{$}"))
	if item == nil {
		return fmt.Errorf("%s is not described", request.Pattern)
	}
	input := &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{
			Request: request, Route: &routers.Route{Spec: doc, PathItem: item, Operation: item.GetOperation(request.Method)},
		},
		Status: w.Code, Header: w.Header(), Options: &openapi3filter.Options{IncludeResponseStatus: true},
	}
	return openapi3filter.ValidateResponse(request.Context(), input.SetBodyBytes(w.Body.Bytes()))
}
