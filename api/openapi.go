package api

import (
	"cmp"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/waitgraph"
)

type object = map[string]any

// textSchemas describe the types that write their own JSON.
var textSchemas = map[reflect.Type]*jsonschema.Schema{
	reflect.TypeFor[wire.Mode]():      {Type: "string", Examples: []any{"exclusive", "shared", "permit"}},
	reflect.TypeFor[wire.SessionID](): {Type: "string"},
	reflect.TypeFor[wire.Instant]():   {Type: "string", Format: "date-time"},
	reflect.TypeFor[wire.Duration]():  {Type: "string", Examples: []any{"500ms", "30s"}},
	reflect.TypeFor[duration]():       {Types: []string{"string", "integer"}, Minimum: new(0.0), Maximum: new(0.0), Examples: []any{"500ms", "30s"}},
	reflect.TypeFor[wire.State]():     {Type: "string", Enum: []any{wire.Active, wire.Waiting, wire.Aborted, wire.Lingering}},
	reflect.TypeFor[Role]():           {Type: "string", Enum: []any{Viewer, Client, Operator}},
}

// schemaNames are the types that the document names, for generated clients.
var schemaNames = map[reflect.Type]string{
	reflect.TypeFor[sessionFields]():      "SessionRequest",
	reflect.TypeFor[acquireFields]():      "AcquireRequest",
	reflect.TypeFor[releaseFields]():      "ReleaseRequest",
	reflect.TypeFor[awaitFields]():        "AwaitRequest",
	reflect.TypeFor[abortFields]():        "AbortRequest",
	reflect.TypeFor[reportFields]():       "SourceReport",
	reflect.TypeFor[grant]():              "Grant",
	reflect.TypeFor[problemDocument]():    "Problem",
	reflect.TypeFor[wire.Session]():       "Session",
	reflect.TypeFor[wire.Hold]():          "Hold",
	reflect.TypeFor[wire.Claim]():         "Claim",
	reflect.TypeFor[wire.Lock]():          "Lock",
	reflect.TypeFor[wire.Incident]():      "Incident",
	reflect.TypeFor[wire.Step]():          "Step",
	reflect.TypeFor[wire.Stuck]():         "Stuck",
	reflect.TypeFor[wire.Source]():        "Source",
	reflect.TypeFor[wire.Pattern]():       "Pattern",
	reflect.TypeFor[wire.Inversion]():     "Inversion",
	reflect.TypeFor[wire.Order]():         "Order",
	reflect.TypeFor[wire.Cluster]():       "Cluster",
	reflect.TypeFor[wire.Stats]():         "Stats",
	reflect.TypeFor[waitgraph.Graph]():    "Graph",
	reflect.TypeFor[waitgraph.Overview](): "Overview",
	reflect.TypeFor[waitgraph.Cut]():      "Snapshot",
}

// problemDocument has the fields of any problem, busy included.
type problemDocument struct {
	wire.Problem
	TTL        wire.Duration `json:"ttl,omitempty"`
	Waited     wire.Duration `json:"waited,omitempty"`
	ValidForMS int64         `json:"valid_for_ms,omitempty" jsonschema:"On busy: how long the session's other locks can be counted on."`
}

var pathParameter = regexp.MustCompile(`[:*](\w+)`)

var openAPI struct {
	once     sync.Once
	document object
}

func (s *Server) getOpenAPI(r request) *wire.Problem {
	openAPI.once.Do(func() { openAPI.document = describeAPI() })
	return r.reply(http.StatusOK, openAPI.document)
}

// describeAPI makes the OpenAPI document from the routes and their Go types.
func describeAPI() object {
	paths := map[string]object{}
	for _, route := range routes() {
		path := pathParameter.ReplaceAllString(route.path, "{$1}")
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][word(route.method)] = route.operation()
	}
	schemas := object{}
	for t, name := range schemaNames {
		schemas[name] = schemaOf(t, true)
	}
	return object{
		"openapi": "3.1.0",
		"info":    object{"title": "lockd", "version": "1", "summary": "A distributed lock service that finds and breaks deadlocks."},
		"paths":   paths,
		"components": object{
			"schemas":         schemas,
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}},
		},
	}
}

func (r *route) operation() object {
	status := cmp.Or(r.status, http.StatusOK)
	success := object{"description": http.StatusText(status)}
	if r.answer != nil || r.media != nil {
		success["content"] = content(jsonType[0], r.answer, r.media...)
	}
	operation := object{
		"operationId": r.id,
		"summary":     r.summary,
		"parameters":  r.parameters(),
		"responses": object{
			strconv.Itoa(status): success,
			"default":            object{"description": "A problem, told apart by its code.", "content": content(problemType[0], problemDocument{})},
		},
	}
	if r.body != nil {
		operation["requestBody"] = object{"content": content(jsonType[0], r.body)}
	}
	if r.role != public {
		operation["security"] = []object{{"token": []Role{r.role}}}
	}
	return operation
}

func (r *route) parameters() []object {
	var parameters []object
	text := object{"type": "string"}
	for _, match := range pathParameter.FindAllStringSubmatch(r.path, -1) {
		parameters = append(parameters, object{"name": match[1], "in": "path", "required": true, "schema": text})
	}
	for _, p := range r.query {
		schema := object{"type": p.kind}
		if p.kind == "array" {
			schema["items"] = text
		}
		parameters = append(parameters, object{"name": p.name, "in": "query", "description": p.about, "schema": schema})
	}
	if r.path == "/v1/events" {
		parameters = append(parameters, object{"name": "Last-Event-ID", "in": "header", "description": "Resumes after this event.", "schema": text})
	}
	return parameters
}

func content(media string, document any, textMedia ...string) object {
	content := object{}
	if document != nil {
		content[media] = object{"schema": schemaOf(reflect.TypeOf(document), false)}
	}
	for _, media := range textMedia {
		content[media] = object{"schema": object{"type": "string"}}
	}
	return content
}

// schemaOf describes t, referring to named types. With define, t itself is
// spelled out even if it has a name.
func schemaOf(t reflect.Type, define bool) *jsonschema.Schema {
	known := maps.Clone(textSchemas)
	for named, name := range schemaNames {
		// The fields of a session are also embedded in an acquire, where a
		// reference cannot stand for them.
		embedded := named == reflect.TypeFor[sessionFields]() && t != named
		if !embedded && (named != t || !define) {
			known[named] = &jsonschema.Schema{Type: "object", Ref: "#/components/schemas/" + name}
		}
	}
	schema, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: known})
	if err != nil {
		panic("api: a route's type has no schema: " + err.Error())
	}
	forbidNullLists(schema)
	return schema
}

// forbidNullLists corrects the guess that any Go slice may be null. A list that
// is always present is [] when it is empty.
func forbidNullLists(schema *jsonschema.Schema) {
	if schema.Items != nil {
		forbidNullLists(schema.Items)
	}
	for name, property := range schema.Properties {
		if property.Items != nil && slices.Contains(schema.Required, name) {
			property.Type, property.Types = "array", nil
		}
		forbidNullLists(property)
	}
}
