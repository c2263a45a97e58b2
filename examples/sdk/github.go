package sdk

import (
	"github.com/google/go-github/v93/github"

	"github.com/polite/polite"
)

// GitHub returns a client whose requests go through t. The zero Config is enough
// to follow the hourly quotas, which GitHub reports in headers.
func GitHub(t *polite.Transport, opts ...github.ClientOptionsFunc) (*github.Client, error) {
	return github.NewClient(append([]github.ClientOptionsFunc{
		github.WithTransport(t),
		// Once a quota is spent the SDK would fail calls itself, before t could queue them.
		github.WithDisableRateLimitCheck(),
	}, opts...)...)
}
