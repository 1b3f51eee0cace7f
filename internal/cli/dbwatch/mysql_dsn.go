package dbwatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"

	driver "github.com/go-sql-driver/mysql"
)

var (
	mysqlScheme = regexp.MustCompile(`(?i)^(jdbc:)?(mysql|mariadb)2?(\+\w+)?://`)
	// mysqlAddress is what follows the @: NET(ADDRESS) or HOST:PORT, a database, and parameters.
	mysqlAddress    = regexp.MustCompile(`^(?:(tcp[46]?|unix)?\(([^()]*)\)|([^/?()]*))(?:/[^?]*)?(?:\?(.*))?$`)
	mysqlHost       = regexp.MustCompile(`^[\w.:%-]*$`)
	errInvalidMySQL = errors.New(`it is not valid: give "mysql://USER@HOST:PORT" or "USER:PASSWORD@tcp(HOST:PORT)/"`)
)

// tlsModes gives the Go driver's word for each that users know.
var tlsModes = map[string]string{
	"false": "false", "0": "false", "disabled": "false", "disable": "false",
	"preferred": "preferred", "prefer": "preferred",
	"skip-verify": "skip-verify", "required": "skip-verify", "require": "skip-verify",
	"true": "true", "1": "true", "verify-ca": "true", "verify-identity": "true", "verify-full": "true",
}

// MySQL reads the address of a MySQL or MariaDB server, as a URL or in the Go driver's
// form. It ignores the database, and the parameters that do not bear on connecting.
func MySQL(dsn string) (Server, error) {
	config, err := parseMySQL(strings.TrimSpace(dsn))
	if err != nil {
		return Server{}, err
	}
	host, port, _ := net.SplitHostPort(config.Addr)
	if config.Net == "unix" {
		host, port = "localhost", config.Addr
	}
	name, err := defaultName("mysql", host, port)
	return Server{name, func(ctx context.Context, cancels bool) (database, error) { return connectMySQL(ctx, config, cancels) }}, err
}

func parseMySQL(dsn string) (*driver.Config, error) {
	scheme := mysqlScheme.FindString(dsn)
	dsn = dsn[len(scheme):]
	at := strings.LastIndex(dsn, "@")
	address := mysqlAddress.FindStringSubmatch(dsn[at+1:])
	otherScheme, _, _ := strings.Cut(dsn, ":")
	switch {
	case address == nil, dsn == "", strings.HasPrefix(dsn[len(otherScheme):], "://"):
		return nil, errInvalidMySQL
	case scheme != "" && address[2] == "":
		if err := checkURL(dsn); err != nil {
			return nil, err
		}
	}
	config := driver.NewConfig()
	config.User, config.Passwd, _ = strings.Cut(dsn[:max(at, 0)], ":")
	// With a parameter's @ taken for the last, the address would pass for the password.
	if strings.ContainsAny(config.User, "/?") || strings.Contains(config.Passwd, "@tcp(") || strings.Contains(config.Passwd, "@unix(") {
		return nil, errors.New("it has an @ after its address: write that as %40")
	}
	if scheme != "" {
		var errUser, errPassword error
		config.User, errUser = url.PathUnescape(config.User)
		config.Passwd, errPassword = url.PathUnescape(config.Passwd)
		if errUser != nil || errPassword != nil {
			return nil, errors.New("its user or password has a % that begins no escape: in a URL write that as %25")
		}
	}
	config.Net, config.Addr = cmp.Or(address[1], "tcp"), address[2]+address[3]
	config.TLSConfig, config.InterpolateParams, config.Logger = "preferred", true, &driver.NopLogger{}
	config.ConnectionAttributes = "program_name:lockd watch-mysql"
	if err := applyParameters(config, address[4]); err != nil {
		return nil, err
	}
	config.Passwd = cmp.Or(config.Passwd, os.Getenv("MYSQL_PWD"))
	if config.User == "" {
		return nil, errors.New(`it names no user: give "mysql://USER@HOST:PORT"`)
	}
	return config, completeAddress(config)
}

func applyParameters(config *driver.Config, query string) error {
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return errInvalidMySQL
	}
	for name := range parameters {
		switch value, word := parameters.Get(name), strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(name)); word {
		case "user":
			config.User = value
		case "password":
			config.Passwd = value
		case "socket", "unixsocket":
			config.Net, config.Addr = "unix", value
		case "allowcleartextpasswords":
			config.AllowCleartextPasswords, _ = strconv.ParseBool(value)
		case "tls", "ssl", "sslmode", "usessl":
			config.TLSConfig = tlsModes[strings.ToLower(strings.ReplaceAll(value, "_", "-"))]
			if config.TLSConfig == "" {
				return fmt.Errorf("its %s is none of true, skip-verify, preferred and false", name)
			}
		default:
			// To ignore one of these could leave the connection less safe than was meant.
			if strings.Contains(word, "ssl") || strings.Contains(word, "tls") {
				return errors.New("it has a parameter for TLS that is not known: give tls=true, and name your authority's file in SSL_CERT_FILE")
			}
		}
	}
	return nil
}

// completeAddress fills in the default host and port. It refuses what is neither,
// since that may be a password.
func completeAddress(config *driver.Config) error {
	if config.Net == "unix" {
		if config.Addr == "" {
			return errInvalidMySQL
		}
		return nil
	}
	host, port, err := net.SplitHostPort(config.Addr)
	if err != nil {
		host, port = strings.Trim(config.Addr, "[]"), ""
	}
	port = cmp.Or(port, "3306")
	_, errPort := strconv.ParseUint(port, 10, 16)
	isIP := net.ParseIP(strings.Split(host, "%")[0]) != nil
	if errPort != nil || !mysqlHost.MatchString(host) || strings.Contains(host, ":") && !isIP {
		return errInvalidMySQL
	}
	config.Addr = net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port)
	return nil
}
