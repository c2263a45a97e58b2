package sdk

import (
	"net/http"
	"path"

	"github.com/slack-go/slack"

	"github.com/polite/polite"
)

// SlackConfig counts each method of one workspace as a host, as Slack does, so
// that a throttle on one holds no other. The keys of methods are like "chat.postMessage".
func SlackConfig(methods map[string]polite.Limits) polite.Config {
	return polite.Config{
		Key:   func(req *http.Request) string { return path.Base(req.URL.Path) },
		Hosts: methods,
	}
}

// Slack returns a client whose requests go through t. Leave slack.OptionRetry out
// of opts. A webhook needs no client: pass t.Client() to slack.PostWebhookCustomHTTP.
func Slack(t *polite.Transport, token string, opts ...slack.Option) *slack.Client {
	return slack.New(token, append([]slack.Option{slack.OptionHTTPClient(t.Client())}, opts...)...)
}
