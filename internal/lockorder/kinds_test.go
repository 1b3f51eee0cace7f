package lockorder

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/lockd/lockd/api/wire"
)

func TestMask(t *testing.T) {
	for text, want := range map[string]string{
		"account/7":                 "account/*",
		"worker12":                  "worker*",
		"worker-12":                 "worker-*",
		"shard/3/row/14":            "shard/*/row/*",
		"commit:9f3a7c1":            "commit:*",
		"blob/deadbeef":             "blob/*",
		"0x1F":                      "*",
		"job/01J9ZQ4XKT5M":          "job/*",
		"doc/aXbYcZdWe":             "doc/*",
		"report/2030-01-02":         "report/*",
		"host/10.0.0.7:5432":        "host/*",
		"user/ann.lee@example.com":  "user/*",
		"backup@night":              "backup@night",
		"updateUserProfileSettings": "updateUserProfileSettings",
		"cache/feed":                "cache/feed",
		"счёт/42":                   "счёт/*",
		"":                          "",
		"decade/1":                  "decade/*",
		"facade/1":                  "facade/*",
		"s3/upload":                 "s3/upload",
		"aws/ec2/k8s":               "aws/ec2/k8s",
		"oauth2/token":              "oauth2/token",
		"u12345/cart":               "u*/cart",
		"o/ABCDEFAB-abcd-4bcd-abcd-0123456789ab/x": "o/*/x",
	} {
		if got := Mask(text); got != want {
			t.Errorf("Mask(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestPodsOfOneWorkloadHaveOneName(t *testing.T) {
	for _, name := range []string{"cart-7d9f8b6c5-x2x4z", "cart-bcdfghjkl-qrstv", "cart-5f6c7d8e9a-abcde", "cart-zwxkq", "cart-29012345-k7mnp", "cart-0"} {
		if got := MaskName(name); got != "cart-*" {
			t.Errorf("MaskName(%q) = %q", name, got)
		}
	}
	if got := MaskName("nightly-audit"); got != "nightly-audit" {
		t.Errorf("a plain word was masked: %q", got)
	}
}

var users = strings.Fields("ann bob cy dee eve flo gus hal ida jo")

// each puts each of some words in place of the % in a key.
func each(key string, words []string) (keys []string) {
	for _, word := range words {
		keys = append(keys, strings.ReplaceAll(key, "%", word))
	}
	return keys
}

func TestKindsAreLearnedWithAndWithoutSites(t *testing.T) {
	slugs := strings.Fields("how-to-cook why-go top-10-tips hello a-b-c on-locks new-in-town big-news-today the-end-is-near last-but-one")
	paths := strings.Fields("home/ann/src var/log/app/old srv/www/site home/bob/a/b opt/tools/bin tmp/x/y etc/ssl/certs usr/share/doc/go mnt/disk/one run/user/bus")
	for want, keys := range map[string][]string{
		"account/*":       each("account/%", users),
		"account-*":       each("account-%", users),
		"user/*/cart":     each("user/%/cart", users),
		"app/account/*":   each("app/account/%", users),
		"*/cart":          each("%/cart", users),
		"post/*":          each("post/%", slugs),
		"dir/*":           each("dir/%", paths),
		"file:*":          each("file:/%.txt", paths),
		"sku/*":           each("sku/%", strings.Fields("AB-1234-XL TSHIRT-RED-M 77-Q MUG-BLUE X9 CAP-12")),
		"leader/*":        each("leader/%", strings.Fields("cart-7d9f8b6c5-bcdfg cart-7d9f8b6c5-qrstv web-zwxkq")),
		"shard*/row/*":    each("shard%/row/7", strings.Fields("1 2 3")),
		"tenant/*/user/*": each("tenant/7/user/%", users),
	} {
		for _, site := range []string{"", "shop.go:7"} {
			var k Kinds
			for _, key := range keys {
				k.Learn(Lock{Key: "ledger/1", Site: "other.go:1"}, Lock{Key: key, Site: site})
			}
			for _, key := range keys {
				if got := k.Of(site, key); got != want {
					t.Errorf("at %q, %q is of the kind %q, want %q", site, key, got, want)
				}
			}
		}
	}
}

func TestAWrapperOrAHelperMergesNoKinds(t *testing.T) {
	for _, sites := range [][2]string{{"", ""}, {"lock.go:5", "lock.go:5"}, {"move.go:5", "move.go:6"}, {"lockd run ./a.sh", "lockd run ./b.sh"}} {
		for _, pair := range [][2]string{
			{"account/%", "ledger/%"}, {"app/account/%", "app/ledger/%"}, {"app/account/7", "app/ledger/7"}, {"user/%/cart", "user/%/wallet"},
			{"decade/1", "facade/1"}, {"s3/upload", "s4/upload"}, {"account-%", "ledger-%"}, {"app/account-7", "app/ledger-7"},
		} {
			var k Kinds
			as, bs := each(pair[0], users), each(pair[1], users)
			for i := range users {
				k.Learn(Lock{Key: as[i], Site: sites[0]}, Lock{Key: bs[i], Site: sites[1]})
				k.Learn(Lock{Key: bs[i], Site: sites[0]}, Lock{Key: as[i], Site: sites[1]})
			}
			for _, key := range pair {
				want := Mask(strings.ReplaceAll(key, "%", "*"))
				if got := k.Of(sites[0], strings.ReplaceAll(key, "%", "zed")); got != want {
					t.Errorf("at %q, %q is of the kind %q, want %q", sites, key, got, want)
				}
			}
		}
	}
}

func TestBareWordsVaryOnlyAtTheSiteThatVariesThem(t *testing.T) {
	var k Kinds
	for _, user := range users {
		k.Learn(Lock{Key: user, Site: "pay.go:5"}, Lock{Key: "ledger", Site: "pay.go:6"})
	}
	if varying, fixed, other := k.Of("pay.go:5", "zed"), k.Of("pay.go:6", "ledger"), k.Of("pay.go:5", "shop/7"); varying != "*" || fixed != "ledger" || other != "shop/*" {
		t.Errorf("the kinds are %q, %q and %q", varying, fixed, other)
	}
}

func TestTheLineThatDecidesIsWhereTheStacksPart(t *testing.T) {
	for name, c := range map[string][3]string{
		"no wrapper":   {"pay.go:10 Pay;main.go:3 main", "pay.go:11 Pay;main.go:3 main", "pay.go:11"},
		"a wrapper":    {"lock.go:5 lock;pay.go:10 Pay", "lock.go:5 lock;pay.go:11 Pay", "pay.go:11"},
		"helpers":      {"db.go:5 account;pay.go:10 Pay", "db.go:9 ledger;db.go:20 post;pay.go:11 Pay", "pay.go:11"},
		"closures":     {"db.go:5 with;pay.go:10 Pay", "db.go:5 with;pay.go:11 Pay.func1;db.go:7 with;pay.go:10 Pay", "pay.go:11"},
		"no functions": {"a.py:3;a.py:10;a.py:40", "a.py:6;a.py:11;a.py:40", "a.py:11"},
		"a loop":       {"lock.go:5;pay.go:10", "lock.go:5;pay.go:10", "lock.go:5 < pay.go:10"},
		"no held site": {"", "pay.go:11", "pay.go:11"},
		"no site":      {"pay.go:10", "", ""},
	} {
		if got := CodeOf(strings.ReplaceAll(c[0], ";", "\n"), strings.ReplaceAll(c[1], ";", "\n")); got.Line != c[2] {
			t.Errorf("with %s the line is %q, want %q", name, got.Line, c[2])
		}
	}
}

func FuzzKinds(f *testing.F) {
	f.Add("user/ann@example.com/7-8/123e4567-e89b-12d3-a456-426614174000 a/b/ a//c/d -.- a/b/c/d/e/f/g/h/i/j é1 é2 é3 /.x")
	f.Fuzz(func(t *testing.T, text string) {
		if got := Mask(text); len(got) > len(text) || utf8.ValidString(text) && !utf8.ValidString(got) {
			t.Errorf("Mask(%q) = %q", text, got)
		}
		var k Kinds
		keys := strings.Fields(text)
		for i, key := range keys {
			k.Learn(Lock{Key: keys[i/2]}, Lock{Key: key, Site: "a.go:1"})
			if kind := k.Of("a.go:1", key); kind == "" || utf8.ValidString(key) && !utf8.ValidString(kind) {
				t.Errorf("%q is of the kind %q", key, kind)
			}
			appendGates(nil, []Lock{{Key: key, Mode: wire.Exclusive}}, keys[i/2], key)
		}
	})
}
