package main

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/teams"
)

func TestTokenOptionsAsPeopleTypeThem(t *testing.T) {
	want := []api.Token{
		{Name: "shop", Role: api.Client, Secret: "hunter2", Keys: []string{"shop/", "app:Locks:"}, Share: teams.Share{Sessions: 10, TTL: 60 * wire.MinTTL}},
		{Name: "db", Role: api.Client, Secret: "s3=", Victims: []string{"shop", "bank"}},
	}
	for _, line := range []string{
		"shop client hunter2 keys=shop/,app:Locks: max-sessions=10 max-ttl=1m",
		"shop:client:hunter2 keys=shop/,app:Locks: max-sessions=10 max-ttl=60s",
		"shop\tClient  hunter2 MAX_TTL=1M Max-Sessions=10 keys=shop/, app:Locks:,",
		"shop client hunter2 keys=shop/ keys=app:Locks: max-sessions=10, max-ttl=1m",
	} {
		if got, err := parseToken(line); err != nil || !reflect.DeepEqual(got, want[0]) {
			t.Errorf("%q gave %#v, %v", line, got, err)
		}
		var list listValue
		_ = list.Set(line + ",db:client:s3= victims=shop,bank")
		if got, err := (tokenSources{inline: list}).load(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q in a list gave %#v, %v", line, got, err)
		}
	}
}

func TestAMistakeInATokenIsNamedAndLiftsNoLimit(t *testing.T) {
	for options, cause := range map[string]string{
		"keys=": "empty", "keys=,": "empty", "keys = a/": "no blank around =", "keys= a/": "empty", "key=a/": "word 4", "keys=a/ hunter2": "word 5",
		"keys=a/*": "not patterns", `keys="a/"`: "quotes", "keys=a/;b/": "commas", "keys=a/,max-holds=1": "blank between",
		"max-holds=0": "from 1", "max-holds=1,000": "digits", "max-sessions=1k": "digits", "max-holds=1 max-holds=2": "twice",
		"max-ttl=30": "unit", "max-ttl=hunter2": "unit", "max-ttl=1ms": "1s or more",
	} {
		_, err := parseToken("shop client hunter2 " + options)
		if text := fmt.Sprint(err); !strings.Contains(text, cause) || strings.Contains(text, "hunter2") {
			t.Errorf("%q gave %v", options, err)
		}
	}
	for _, list := range [][]string{{"shop client keys=a/"}, {"a client s keys=a/", "b:clinet:hunter2"}} {
		if tokens, err := (tokenSources{inline: list}).load(); err == nil {
			t.Errorf("%q gave %v", list, tokens)
		}
	}
}

func FuzzTokenOptions(f *testing.F) {
	f.Add("a client s keys=a/, b/ max-sessions=1 max-holds=2 max-ttl=1m victims=*")
	f.Add("a:viewer:s keys=x,b operator t")
	f.Fuzz(func(t *testing.T, line string) {
		var list listValue
		_ = list.Set(line)
		_, _ = tokenSources{inline: list}.load()
		token, err := parseToken(line)
		if err != nil {
			return
		}
		limited := slices.ContainsFunc(strings.Fields(line)[1:], func(word string) bool { return strings.HasPrefix(word, "keys=") })
		if limited && len(token.Keys) == 0 || slices.Contains(token.Keys, "") || min(token.Sessions, token.Holds, int64(token.TTL)) < 0 {
			t.Errorf("%q gave %#v", line, token)
		}
	})
}
