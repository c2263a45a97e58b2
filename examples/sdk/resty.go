package sdk

import (
	"github.com/go-resty/resty/v2"

	"github.com/polite/polite"
)

// Resty returns a client whose requests go through t. Leave its retry count at 0.
//
// Set TLS and proxies on Config.Base: resty's own setters for them need an
// *http.Transport, and with any other they log an error and do nothing.
func Resty(t *polite.Transport) *resty.Client {
	return resty.New().SetTransport(t) // NewWithClient would have no cookie jar
}
