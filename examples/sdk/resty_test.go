package sdk

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/polite/polite"
)

func TestRestyBatch(t *testing.T) {
	t.Parallel()
	p := newProvider(t, batchThrottles, plainThrottle, plainAnswer)
	client := Resty(newTransport(t, polite.Config{}))
	runBatch(t, func(job string) (string, error) {
		once := io.MultiReader(strings.NewReader(job)) // it cannot be rewound, but resty keeps a copy
		resp, err := client.R().SetContext(t.Context()).SetBody(once).Post(p.URL)
		return resp.String(), err
	})
	p.expect(t, batchAttempts)
}

func TestRestyRetriesDoNotMultiply(t *testing.T) {
	t.Parallel()
	p := newProvider(t, counts{job: always}, respond(429, ""), nil)
	resp, err := Resty(newTransport(t, unlearned(polite.Config{}))).R().Get(p.URL + "/" + job)
	if err != nil || resp.StatusCode() != http.StatusTooManyRequests {
		t.Errorf("got %d, %v; want the last 429", resp.StatusCode(), err)
	}
	p.expect(t, counts{job: 4})
}

func TestRestyIgnoresItsProxySetter(t *testing.T) {
	t.Parallel()
	p, proxy := newProvider(t, nil, nil, plainAnswer), newProvider(t, nil, nil, plainAnswer)
	if _, err := Resty(newTransport(t, polite.Config{})).SetProxy(proxy.URL).R().Get(p.URL + "/" + job); err != nil {
		t.Error(err)
	}
	proxy.expect(t, counts{})
	p.expect(t, counts{job: 1})
}
