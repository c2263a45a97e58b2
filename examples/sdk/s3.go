package sdk

import (
	"cmp"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/polite/polite"
)

// S3 returns a client whose requests go through a new Transport, and that Transport.
//
// Here it is the SDK that retries, and each of its attempts pays. Its bodies have
// no GetBody, so only it can send an upload again, and it signs each attempt anew.
func S3(c polite.Config, account aws.Config, opts ...func(*s3.Options)) (*s3.Client, *polite.Transport, error) {
	c.Retry.Attempts = 1
	// A request is signed before it queues, and AWS refuses a signature that is minutes old.
	c.MaxWait = cmp.Or(c.MaxWait, 4*time.Minute)
	t, err := polite.New(c)
	if err != nil {
		return nil, nil, err
	}

	account.HTTPClient = &http.Client{
		Transport: t,
		// By default a 301 or 302 would turn an upload into a GET.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	account.Retryer = func() aws.Retryer {
		return retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxAttempts = 8
			o.RateLimiter = ratelimit.None // its quota of retries fails calls in a long throttle
		})
	}
	return s3.NewFromConfig(account, opts...), t, nil
}
