package sdk

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/polite/polite"
)

// OAuth2 returns a client whose requests, and requests for tokens, go through t.
//
// A request gets its token before it queues, and keeps it through t's retries. So
// tokens are renewed early by margin, which should be the longest that this may take.
func OAuth2(ctx context.Context, t *polite.Transport, app clientcredentials.Config, margin time.Duration) *http.Client {
	// Left to guess, the library answers any failure by trying the other style, even a 429.
	app.AuthStyle = cmp.Or(app.AuthStyle, oauth2.AuthStyleInHeader)

	ctx = context.WithValue(ctx, oauth2.HTTPClient, t.Client())
	return oauth2.NewClient(ctx, oauth2.ReuseTokenSourceWithExpiry(nil, app.TokenSource(ctx), margin))
}
