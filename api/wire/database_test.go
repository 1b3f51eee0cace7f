package wire

import "testing"

func TestADeclarationHasTheFieldsOfItsKind(t *testing.T) {
	for field, declarations := range map[string][]Await{
		"": {
			{}, {Kind: AwaitCheckout, Pool: "p"}, {Kind: AwaitCheckout, Pool: "p", Connection: "c"},
			{Kind: AwaitPool, Pool: "p", Limit: 1}, {Kind: AwaitStatement, Connection: "c"},
		},
		"kind":       {{Kind: AwaitStatement + 1}},
		"uncertain":  {{Kind: AwaitPool, Pool: "p", Limit: 1, Uncertain: true}},
		"pool":       {{Pool: "p"}, {Kind: AwaitCheckout}, {Kind: AwaitCheckout, Pool: "\n"}},
		"limit":      {{Limit: 1}, {Kind: AwaitPool, Pool: "p"}, {Kind: AwaitPool, Pool: "p", Limit: MaxPoolLimit + 1}},
		"connection": {{Connection: "c"}, {Kind: AwaitStatement}},
	} {
		for _, a := range declarations {
			a.Call = "id"
			if p := a.Validate(); (p == nil) != (field == "") || p != nil && p.Field != field {
				t.Errorf("%+v: got %v, want a problem with %q", a, p, field)
			}
		}
	}
}
