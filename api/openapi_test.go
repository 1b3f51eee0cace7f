package api_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/lockd/lockd/api"
)

type mediaTypes struct {
	Content map[string]struct{ Schema *jsonschema.Schema }
}

type openAPI struct {
	OpenAPI string
	Paths   map[string]map[string]struct {
		OperationID string
		RequestBody mediaTypes
		Responses   map[string]mediaTypes
	}
	Components struct{ Schemas map[string]*jsonschema.Schema }
}

// document has its references pointed at $defs, where a validator looks.
var document = sync.OnceValue(func() (doc openAPI) {
	text, err := json.Marshal(api.DescribeAPI())
	if err == nil {
		err = json.Unmarshal(bytes.ReplaceAll(text, []byte("#/components/schemas/"), []byte("#/$defs/")), &doc)
	}
	if err != nil {
		panic(err)
	}
	return doc
})

var validators sync.Map // from a schema to its *jsonschema.Resolved

func validate(schema *jsonschema.Schema, text []byte) error {
	validator, ok := validators.Load(schema)
	if !ok {
		resolved, err := (&jsonschema.Schema{AllOf: []*jsonschema.Schema{schema}, Defs: document().Components.Schemas}).Resolve(nil)
		if err != nil {
			return err
		}
		validator, _ = validators.LoadOrStore(schema, resolved)
	}
	var value any
	if err := json.Unmarshal(text, &value); err != nil {
		return err
	}
	return validator.(*jsonschema.Resolved).Validate(value)
}

var pathParameter = regexp.MustCompile(`^(/v1/(?:sessions|deadlocks)/)[^/]+|^(/v1/(?:sources|cluster/nodes)/)[^/]+`)

// conforms checks an answer against the document's promise for its request.
func conforms(request *http.Request, a *answer) error {
	path := request.URL.EscapedPath()
	if match := pathParameter.FindStringSubmatch(path); match != nil && match[1] != "" {
		path = match[1] + "{id}" + path[len(match[0]):]
	} else if match != nil {
		path = match[2] + "{name}" + path[len(match[0]):]
	}
	operation, known := document().Paths[path][strings.ToLower(request.Method)]
	if !known {
		return nil
	}
	status := strconv.Itoa(a.status)
	if a.status >= 400 {
		status = "default"
	}
	response, known := operation.Responses[status]
	if known && len(response.Content) == 0 && len(a.body) == 0 {
		return nil
	}
	media, _, _ := mime.ParseMediaType(a.header.Get("Content-Type"))
	content, known := response.Content[media]
	switch {
	case !known:
		return fmt.Errorf("the document has no %s answer of type %q for %s", status, media, operation.OperationID)
	case !strings.HasSuffix(media, "json"):
		return nil
	}
	return validate(content.Schema, a.body)
}

func TestOpenAPIDescribesEveryRoute(t *testing.T) {
	served := read[openAPI](cluster(t, 1)[0].get("/openapi.json").ok())
	equal(t, "the version", served.OpenAPI, "3.1.0")
	ids := map[string]bool{}
	for _, route := range api.Routes() {
		method, path, _ := strings.Cut(route, " ")
		id := served.Paths[regexp.MustCompile(`[:*](\w+)`).ReplaceAllString(path, "{$1}")][strings.ToLower(method)].OperationID
		if method != "HEAD" && (id == "" || ids[id]) {
			t.Errorf("%s has no operation of its own", route)
		}
		ids[id] = true
	}
}

func TestOpenAPIAgreesOnBodies(t *testing.T) {
	n := cluster(t, 1)[0]
	schema := document().Paths["/v1/acquire"]["post"].RequestBody.Content["application/json"].Schema
	for _, body := range []string{
		`{"key":"a","mode":"shared","wait":0,"name":"n","ttl":"5s","labels":{"a":"b"},"started_at":"2030-01-01T00:00:00Z","seq":1}`,
		`{"locks":[{"key":"b","limit":3,"count":2}],"session":null,"priority":-1,"on_deadlock":"release"}`,
		`{"key":"c","wait":5}`, `{"key":"c","tll":"5s"}`, `{"key":3}`, `{"key":"c","seq":-1}`, `{"locks":[{"key":"c","ttl":"5s"}]}`,
	} {
		if err, a := validate(schema, []byte(body)), n.post("/v1/acquire", body); (err == nil) != (a.status == 200) {
			t.Errorf("%s: the document says %v, and the node %v", body, err, a)
		}
	}
}

func TestConformanceCheckCanFail(t *testing.T) {
	request, _ := http.NewRequest("POST", "/v1/release", nil)
	for body, valid := range map[string]bool{`{"released":["a"]}`: true, `{}`: false, `{"released":null}`: false, `{"released":[],"more":1}`: false} {
		err := conforms(request, &answer{status: 200, header: http.Header{"Content-Type": {"application/json"}}, body: []byte(body)})
		equal(t, "whether "+body+" conforms", err == nil, valid)
	}
}
