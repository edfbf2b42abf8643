package command_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/integration/internal/repo"
)

const httpapi = "./cmd/mq/internal/httpapi"

// A reply is what the service answered on a route, as its own tests record it.
type reply struct {
	Test, Method, Pattern string
	Status                int
	Header                http.Header
	Body                  []byte
}

func loadSpec(t *testing.T) *openapi3.T {
	doc, err := openapi3.NewLoader().LoadFromFile(filepath.Join(repo.Root(t), httpapi, "openapi.yaml"))
	require.NoError(t, err)
	require.NoError(t, doc.Validate(t.Context()))
	return doc
}

// The service's own tests reach replies that need a fake clock or a failing store. They cannot
// validate those themselves, since the validator would then be in the command's module graph.
func TestEveryReplyInTheServicesTestsConforms(t *testing.T) {
	doc, path := loadSpec(t), filepath.Join(t.TempDir(), "replies")
	out, err := repo.Go(t, "test", httpapi, "-replies", path).Output()
	require.NoError(t, err, "%s", out)
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()

	decoder := json.NewDecoder(file)
	require.True(t, decoder.More(), "no reply was recorded")
	for decoder.More() {
		var r reply
		require.NoError(t, decoder.Decode(&r))
		assert.NoError(t, conforms(t, doc, r), "%s %s in %s", r.Method, r.Pattern, r.Test)
	}
}

func TestAReplyOfAnotherShapeDoesNotConform(t *testing.T) {
	doc := loadSpec(t)
	health := func(status int, body string) error {
		header := http.Header{"Content-Type": {"application/json"}}
		return conforms(t, doc, reply{Method: http.MethodGet, Pattern: "/health", Status: status, Header: header, Body: []byte(body)})
	}
	assert.NoError(t, health(http.StatusOK, `{"message":"success"}`))
	assert.Error(t, health(http.StatusOK, `{"message":"success","data":1}`))
	assert.Error(t, health(http.StatusTeapot, `{"message":"success"}`))
}

// conforms checks the status and body of a reply.
func conforms(t *testing.T, doc *openapi3.T, r reply) error {
	item := doc.Paths.Value(strings.TrimSuffix(r.Pattern, "/{$}"))
	if item == nil {
		return fmt.Errorf("%s is not described", r.Pattern)
	}
	input := &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{
			Request: httptest.NewRequest(r.Method, "/", nil),
			Route:   &routers.Route{Spec: doc, PathItem: item, Operation: item.GetOperation(r.Method)},
		},
		Status: r.Status, Header: r.Header, Options: &openapi3filter.Options{IncludeResponseStatus: true},
	}
	return openapi3filter.ValidateResponse(t.Context(), input.SetBodyBytes(r.Body))
}
