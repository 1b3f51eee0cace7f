package api

import (
	"bytes"
	"errors"
	"io"
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/lockd/lockd/api/wire"
)

var (
	errBodyTooLarge = wire.Problemf(wire.CodeTooLarge, "the body is over the limit of 1 MiB: send fewer or shorter keys at a time")
	decoding        = json.RejectUnknownMembers(true)
)

// noFields is the body of a call that takes none.
type noFields struct{}

// readBody decodes the body into a struct. It reads to the very end, because
// only then does net/http notice a client that disconnects.
func (s *Server) readBody(r request, into any) *wire.Problem {
	length := r.Request.ContentLength
	if length == 0 {
		return nil
	}
	if length > maxBodyBytes {
		return errBodyTooLarge
	}
	buffer := buffers.Get().(*bytes.Buffer)
	defer recycle(buffer)
	body := &io.LimitedReader{R: r.Request.Body, N: smallBytes + 1}
	_, err := buffer.ReadFrom(body)
	if err == nil && body.N == 0 {
		if length < 0 { // unknown
			length = maxBodyBytes
		}
		cost := bodyCostPerByte * length
		if problem := r.share.reserve(r.context(), cost); problem != nil {
			return problem
		}
		defer r.share.release()
		r.share.hold(int(cost))
		body.N = maxBodyBytes - smallBytes
		err = readChunks(buffer, body, r.share.progress)
	}
	switch {
	case err != nil:
		return wire.Invalid("body", "it did not arrive whole within %v: send it again", requestTimeout)
	case body.N == 0:
		return errBodyTooLarge
	}
	r.pin.set(r.context())
	return decode(buffer.Bytes(), into)
}

// decode reads one JSON object strictly. It stops at the first value that its
// field cannot take.
func decode(data []byte, into any) *wire.Problem {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	if problem := checkEntries(data); problem != nil {
		return problem
	}
	err := json.Unmarshal(data, into, decoding)
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return syntaxProblem(syntax)
	}
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		return valueProblem(semantic)
	}
	return wire.Invalid("body", "%.200s", err)
}

// checkEntries refuses an overlong list or object before it is built. An entry
// of three bytes can take eighty in memory, so the body's size is no bound.
func checkEntries(data []byte) *wire.Problem {
	if len(data) <= 2*maxEntries {
		return nil
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	for {
		_, err := decoder.ReadToken()
		if err != nil || decoder.StackDepth() == 0 {
			return nil //nolint:nilerr // Decoding meets the same error, and explains it.
		}
		// In an object, names and values both count.
		switch kind, length := decoder.StackIndex(decoder.StackDepth()); {
		case kind == '[' && length > maxEntries:
			return wire.Invalid(fieldAt(decoder.StackPointer().Parent()), "the list is longer than the limit of %d in one call", maxEntries)
		case kind == '{' && length > 2*maxEntries:
			return wire.Invalid(fieldAt(decoder.StackPointer().Parent()), "it has over %d entries, and no object may have more than %d", maxEntries, wire.MaxLabels)
		}
	}
}

func syntaxProblem(err *jsontext.SyntacticError) *wire.Problem {
	field := fieldAt(err.JSONPointer)
	cause := err.Err.Error()
	switch {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return wire.Invalid(field, "it is given twice: give it once")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return wire.Invalid(field, "the JSON ends too soon, at byte %d: look for a missing quote or bracket", err.ByteOffset)
	case strings.Contains(cause, "max depth"):
		return wire.Invalid(field, "it is nested too deeply: no field lies more than %d levels down", maxFieldDepth)
	case strings.Contains(cause, "surrogate"):
		return wire.Invalid(field, "it has a lone surrogate at byte %d, which UTF-8 cannot express", err.ByteOffset)
	default:
		return wire.Invalid(field, "not valid JSON in UTF-8, at byte %d: %.200s", err.ByteOffset, cause)
	}
}

func valueProblem(err *json.SemanticError) *wire.Problem {
	field := fieldAt(err.JSONPointer)
	if errors.Is(err, json.ErrUnknownName) {
		return wire.Invalid(field, "unknown field: %s", choices("fields", fieldNames(err.GoType)))
	}
	if err.Err != nil && readsItself(err.GoType) && (err.JSONKind == '"' || err.GoType == reflect.TypeFor[duration]()) {
		return wire.Invalid(field, "%v", err.Err)
	}
	got := kindNames[err.JSONKind]
	if err.JSONKind == '0' && len(err.JSONValue) > 0 {
		got = shorten(string(err.JSONValue))
		if strings.ContainsAny(got, ".eE") {
			got += ": write it without a point or an exponent"
		}
	}
	return wire.Invalid(field, "it must be %s, not %s", describe(err.GoType), got)
}

var kindNames = map[jsontext.Kind]string{
	'"': "a string", '0': "a number", 't': "true", 'f': "false", '{': "an object", '[': "a list", 'n': "null",
}

func readsItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[interface{ UnmarshalText([]byte) error }]())
}

// describe says what JSON a Go type takes.
func describe(t reflect.Type) string {
	switch {
	case readsItself(t), t.Kind() == reflect.String:
		return "a string"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Slice:
		return "a list"
	case t.Kind() == reflect.Int64:
		return "a whole number that fits in 64 bits"
	case t.Kind() == reflect.Uint32, t.Kind() == reflect.Uint64:
		return "a whole number from 0 to " + strconv.FormatUint(math.MaxUint64>>(64-t.Bits()), 10)
	default:
		return "an object"
	}
}

// maxFieldDepth is how deep the deepest field of any body lies.
const maxFieldDepth = 3

// fieldAt writes a JSON pointer as people write a field: locks[2].mode.
func fieldAt(pointer jsontext.Pointer) string {
	field, depth := "", 0
	for token := range pointer.Tokens() {
		depth++
		if depth > maxFieldDepth {
			break
		}
		token = shorten(token)
		_, err := strconv.ParseUint(token, 10, 32)
		switch {
		case field == "":
			field = token
		case err == nil:
			field += "[" + token + "]"
		default:
			field += "." + token
		}
	}
	if field == "" {
		return "body"
	}
	return field
}

// shorten makes a name that a client chose fit to be repeated in a message.
func shorten(name string) string {
	if len(name) > 80 {
		name = name[:80] + "..."
	}
	return strings.ToValidUTF8(name, "\ufffd")
}

func fieldNames(t reflect.Type) []string {
	var names []string
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func choices(what string, names []string) string {
	if len(names) == 0 {
		return "this call takes no " + what
	}
	return "the " + what + " here are " + strings.Join(names, ", ")
}

// duration is a wire.Duration that may also be written as the number 0.
type duration struct{ wire.Duration }

// UnmarshalJSONFrom refuses any other number, whose unit would be a guess.
func (d *duration) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	token, err := decoder.ReadToken()
	if err != nil {
		return err
	}
	switch token.Kind() {
	case '"':
		return d.UnmarshalText([]byte(token.String()))
	case '0':
		if token.Float() == 0 {
			return nil
		}
		return errors.New(`a bare number has no unit: give a string with one, such as "500ms" or "30s"`)
	default:
		return errors.New(`it must be a string with a unit, such as "500ms" or "30s", not ` + kindNames[token.Kind()])
	}
}
