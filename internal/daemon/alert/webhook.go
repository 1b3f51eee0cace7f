package alert

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/lockd/lockd/api/wire"
)

// The types of webhook.
const (
	TypeDeadlock  = "deadlock.detected"
	TypeSuspected = "deadlock.suspected"
	TypeStuck     = "holder.stuck"
	TypeInversion = "inversion.detected"
)

var webhookTypes = [eventKinds]string{deadlock: TypeDeadlock, suspected: TypeSuspected, stuckHolder: TypeStuck, inversion: TypeInversion}

// abridgedSteps is how much of a cycle is kept where the whole is too much.
const abridgedSteps = 6

type signers []*standardwebhooks.Webhook

func parseSecrets(text string) (signers, error) {
	var all signers
	for _, secret := range strings.Fields(strings.TrimPrefix(text, byteOrderMark)) {
		signer, err := standardwebhooks.NewWebhook(secret)
		if err != nil {
			return nil, fmt.Errorf("the webhook secret must be whsec_ and then base64: make one with `lockd keygen webhook` (%w)", err)
		}
		all = append(all, signer)
	}
	return all, nil
}

// webhookMessage is signed for now, so each attempt needs its own.
func webhookMessage(event wire.Event, signers signers, now time.Time) message {
	payload := struct {
		Type      string       `json:"type"`
		Timestamp wire.Instant `json:"timestamp"`
		Data      any          `json:"data"`
	}{webhookTypes[topicOf(event).kind], timeOf(event), event.Data()}
	m, id := jsonMessage(payload), webhookID(event)
	m.header.Set(standardwebhooks.HeaderWebhookID, id)
	m.header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	var signatures []string
	for _, signer := range signers {
		signature, _ := signer.Sign(id, now, m.body) // an HMAC cannot fail
		signatures = append(signatures, signature)
	}
	if signatures != nil {
		m.header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	}
	return m
}

// webhookID is the same from every detector. Event ids start at 1 in every
// cluster, so it also takes in the time and any session's id, which is random.
func webhookID(event wire.Event) string {
	var session string
	if event.Stuck != nil {
		session = event.Stuck.Session
	} else if event.Deadlock != nil && len(event.Deadlock.Cycle) > 0 {
		session = event.Deadlock.Cycle[0].Session
	}
	hash := sha256.Sum256(fmt.Appendf(nil, "%d %d %s", event.ID, timeOf(event), session))
	return fmt.Sprintf("msg_%x", hash[:16])
}

// abridge returns event with only the start of its cycle. An incident's Length tells the rest.
func abridge(event wire.Event) wire.Event {
	if event.Deadlock != nil && len(event.Deadlock.Cycle) > abridgedSteps {
		short := *event.Deadlock
		short.Cycle = slices.Clone(short.Cycle[:abridgedSteps])
		event.Deadlock = &short
	}
	if event.Stuck != nil && len(event.Stuck.Cycle) > abridgedSteps {
		short := *event.Stuck
		short.Cycle = slices.Clone(short.Cycle[:abridgedSteps])
		event.Stuck = &short
	}
	return event
}

func jsonMessage(payload any) message {
	body, err := json.Marshal(payload)
	if err != nil {
		panic("alert: a message must be made of types that always encode: " + err.Error())
	}
	return message{body: body, header: http.Header{}}
}
