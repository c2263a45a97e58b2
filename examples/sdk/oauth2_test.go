package sdk

import (
	"context"
	"io"
	"net/http"
	"testing"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/polite/polite"
)

var hourToken = respond(200, `{"access_token":"dummy","token_type":"Bearer","expires_in":3600}`)

func appAt(issuer *provider) clientcredentials.Config {
	return clientcredentials.Config{ClientID: "dummy", ClientSecret: "dummy", TokenURL: issuer.URL, Scopes: []string{job}}
}

func fetch(client *http.Client, url string) (string, error) {
	resp, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

func TestOAuth2Batch(t *testing.T) {
	t.Parallel()
	issuer := newProvider(t, counts{job: 1}, plainThrottle, hourToken)
	api := newProvider(t, batchThrottles, plainThrottle, func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") == "Bearer dummy" {
			plainAnswer(w, req)
		}
	})
	// One worker shows that a request holds no slot while its token is fetched.
	client := OAuth2(t.Context(), newTransport(t, polite.Config{Workers: 1}), appAt(issuer), time.Minute)
	runBatch(t, func(job string) (string, error) { return fetch(client, api.URL+"/"+job) })
	issuer.expect(t, counts{job: 2})
	api.expect(t, batchAttempts)
}

func TestOAuth2RenewsATokenThatMightExpireInTheQueue(t *testing.T) {
	t.Parallel()
	issuer, api := newProvider(t, nil, nil, hourToken), newProvider(t, nil, nil, plainAnswer)
	client := OAuth2(t.Context(), newTransport(t, polite.Config{}), appAt(issuer), 2*time.Hour)
	for range 2 {
		if _, err := fetch(client, api.URL); err != nil {
			t.Error(err)
		}
	}
	issuer.expect(t, counts{job: 2})
}

func TestOAuth2DoublesAttemptsUnlessGivenAStyle(t *testing.T) {
	t.Parallel()
	issuer, api := newProvider(t, counts{job: always}, respond(429, ""), nil), newProvider(t, nil, nil, plainAnswer)
	tr, app := newTransport(t, unlearned(polite.Config{})), appAt(issuer)
	if _, err := fetch(OAuth2(t.Context(), tr, app, time.Minute), api.URL); err == nil {
		t.Error("the recipe: a request succeeded without a token")
	}
	issuer.expect(t, counts{job: 4})

	if _, err := app.Token(context.WithValue(t.Context(), oauth2.HTTPClient, tr.Client())); err == nil {
		t.Error("with no style: got a token from an issuer that gives none")
	}
	issuer.expect(t, counts{job: 4 + 2*4})
	api.expect(t, counts{})
}
