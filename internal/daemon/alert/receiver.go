package alert

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	requestTimeout = 15 * time.Second
	maxRetryAfter  = 10 * time.Minute
	maxAnswerBytes = 64 << 10
)

type kind string

const (
	webhook      kind = "webhook"
	slack        kind = "slack"
	alertmanager kind = "alertmanager"
)

// receiver is one configured URL.
type receiver struct {
	kind     kind
	name     string // safe to show, and the same on every node
	position int    // among those of its kind, so that an operator can match the name to a URL
	url      string
	signers  signers
	labels   map[string]string // for Alertmanager

	delivered, failures, dropped atomic.Uint64
}

func newReceiver(kind kind, position int, text string, signers signers) (*receiver, error) {
	u, err := parseURL(text)
	if err != nil {
		return nil, err
	}
	r := &receiver{kind: kind, position: position, signers: signers}
	if kind == alertmanager {
		r.labels, err = parseLabels(u.EscapedFragment())
		if err != nil {
			return nil, err
		}
		u = alertsEndpoint(u)
	}
	r.url = u.String()
	// Changing a password or a label does not make it another receiver.
	u.User, u.Fragment = nil, ""
	hash := sha256.Sum256([]byte(u.String()))
	r.name = fmt.Sprintf("%s-%x", kind, hash[:6])
	return r, nil
}

// message is the body and the extra headers of one attempt.
type message struct {
	body   []byte
	header http.Header
}

// failure is why an attempt failed, in words that hold no part of the URL.
type failure struct {
	cause      string
	status     int // 0 if there was no answer
	retryAfter time.Duration
}

// mayBeTheText reports whether the answer is one that a message's text can cause.
func (f *failure) mayBeTheText() bool {
	switch f.status {
	case http.StatusBadRequest, http.StatusForbidden, http.StatusRequestEntityTooLarge,
		http.StatusUnprocessableEntity, http.StatusInternalServerError:
		return true
	}
	return false
}

func newClient() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = maxInFlight
	return &http.Client{
		Transport: transport,
		Timeout:   requestTimeout,
		// A redirect would carry incidents to a place that no operator chose.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// post makes one attempt, and returns nil if the receiver accepted it.
func (r *receiver) post(ctx context.Context, client *http.Client, m message) *failure {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url, bytes.NewReader(m.body))
	if err != nil {
		return &failure{cause: describe(err)}
	}
	request.Header = m.header
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "lockd")
	response, err := client.Do(request)
	if err != nil {
		return &failure{cause: describe(err)}
	}
	defer response.Body.Close()
	// Read only so that the connection can be used again: it may echo the URL.
	_, _ = io.CopyN(io.Discard, response.Body, maxAnswerBytes)
	status := response.StatusCode
	if status/100 == 2 {
		return nil
	}
	cause := fmt.Sprintf("it answered %d %s", status, http.StatusText(status))
	if status/100 == 3 {
		cause += "; redirects are not followed, so configure the final URL"
	}
	return &failure{cause: cause, status: status, retryAfter: retryAfter(response)}
}

// retryAfter is how long the receiver wants to be left alone.
func retryAfter(response *http.Response) time.Duration {
	value := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if date, err := http.ParseTime(value); err == nil {
		return min(time.Until(date), maxRetryAfter)
	}
	switch response.StatusCode {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusGatewayTimeout:
		return firstRetry
	}
	return 0
}

// describe names the kind of an error. The error's own text quotes the URL or
// its host, and some services put the secret in the host.
func describe(err error) string {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its host name does not resolve"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its certificate is expired, for another name, or from an authority that this machine does not trust"
	}
	if syscall, ok := errors.AsType[*os.SyscallError](err); ok {
		return syscall.Error()
	}
	switch {
	case os.IsTimeout(err):
		return "it did not answer within " + requestTimeout.String()
	case errors.Is(err, http.ErrSchemeMismatch):
		return "it speaks http, not https"
	}
	return "the connection ended without a valid answer"
}
