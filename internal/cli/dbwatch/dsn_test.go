package dbwatch

import (
	"fmt"
	"strings"
	"testing"
)

func TestABadDSNIsRefusedWithoutItsPassword(t *testing.T) {
	for _, test := range []struct {
		parse func(string) (Server, error)
		dsns  []string
	}{
		{Postgres, []string{
			"postgres://app:123/secret@db/shop", "postgres://app:123#secret@db/shop", "postgres://app:secret%zz@db/shop",
			"postgres://app:secret@db/shop?sslmode=maybe", "postgresql+psycopg://app:secret@db/shop?x=1", "dbname=postgres://app:secret@db/shop",
			"host=db password='secret", "password = secret port=x", "secret",
		}},
		{MySQL, []string{
			"mysql://app:123/secret@db/shop", "mysql://app:secret%zz@db", "mysql://app:secret", "app:secret", "app:x@app:secret",
			"postgres://app:secret@db/shop", "mysql://db?user=app&password=x@secret", "app:x@tcp(db)/?a=b@secret",
			"app:secret@udp(db)/", "app:secret@tcp(db)/?tls=maybe", "mysql://app:secret@db?ssl-ca=ca.pem", "host=db password=secret", "secret", "",
		}},
	} {
		for _, dsn := range test.dsns {
			if _, err := test.parse(dsn); err == nil || strings.Contains(err.Error(), "secret") {
				t.Errorf("%s: got %v", dsn, err)
			}
		}
	}
	// Whichever @ the driver takes for the end of the password, the rest must not be the host.
	if server, _ := Postgres("postgres://app:my@secret@db/shop"); strings.Contains(server.Name, "secret") {
		t.Errorf("the source is called %s", server.Name)
	}
}

func TestALocalServerGoesByTheMachinesName(t *testing.T) {
	for host, local := range map[string]bool{"db1": false, "localhost": true, "127.0.0.1": true, "/run/postgresql": true} {
		server, err := Postgres(" port=5433 host=" + host + "\n")
		if name := server.Name; err != nil || !strings.HasSuffix(name, ":5433") || local == (name == "postgres-"+host+":5433") {
			t.Errorf("%s is called %q: %v", host, name, err)
		}
	}
}

func TestTheFormsOfAMySQLDSN(t *testing.T) {
	t.Setenv("MYSQL_PWD", "env")
	for dsn, want := range map[string]string{
		"mysql://app:pw@db:3307/shop":                        "app pw tcp db:3307 preferred",
		"MariaDB://app@db":                                   "app env tcp db:3306 preferred",
		"mysql://app:p%40%2Fw@[::1]/?ssl-mode=VERIFY_CA":     "app p@/w tcp [::1]:3306 true",
		"mysql+pymysql://app:p@w@db/shop?charset=utf8mb4":    "app p@w tcp db:3306 preferred",
		"mysql://app:pw@tcp(db:3307)/shop":                   "app pw tcp db:3307 preferred",
		"jdbc:mysql://db/shop?user=app&password=pw&useSSL=0": "app pw tcp db:3306 false",
		"mysql://app@localhost?socket=/run/my.sock":          "app env unix /run/my.sock preferred",
		"app:p@/w%:?@tcp(db:3307)/shop?parseTime=true&tls=1": "app p@/w%:? tcp db:3307 true",
		"app:pw@tcp(db)":                                     "app pw tcp db:3306 preferred",
		"app:pw@db:3307/shop":                                "app pw tcp db:3307 preferred",
		"app@unix(/run/my.sock)/shop":                        "app env unix /run/my.sock preferred",
		"app:pw@/shop":                                       "app pw tcp 127.0.0.1:3306 preferred",
	} {
		c, err := parseMySQL(dsn)
		if err != nil {
			t.Errorf("%s: %v", dsn, err)
		} else if got := fmt.Sprint(c.User, " ", c.Passwd, " ", c.Net, " ", c.Addr, " ", c.TLSConfig); got != want {
			t.Errorf("%s gives %q, want %q", dsn, got, want)
		}
	}
}

func FuzzAMySQLPasswordStaysHidden(f *testing.F) {
	f.Add("p@/w?", true)
	f.Add("@tcp(", false)
	f.Fuzz(func(t *testing.T, before string, asURL bool) {
		dsn := "app:" + before + "secret@tcp(db)/shop"
		if asURL {
			dsn = "mysql://app:" + before + "secret@db/shop"
		}
		if server, err := MySQL(dsn); strings.Contains(fmt.Sprint(server.Name, err), "secret") {
			t.Errorf("%s gives %q and %v", dsn, server.Name, err)
		}
	})
}
