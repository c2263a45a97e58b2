package sdk

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/polite/polite"
)

var s3SlowDown = respond(503, `<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>`,
	"Content-Type", "application/xml")

// s3Object gives a download the job's name as its body, and an upload its body as its ETag.
func s3Object(w http.ResponseWriter, req *http.Request) {
	w.Header().Set("ETag", bodyOf(req))
	if req.Method == http.MethodGet {
		plainAnswer(w, req)
	}
}

func s3At(t *testing.T, p *provider, c polite.Config) (*s3.Client, *polite.Transport) {
	t.Helper()
	account := aws.Config{
		Region: "us-east-1", BaseEndpoint: &p.URL,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "dummy", SecretAccessKey: "dummy"}, nil
		}),
	}
	client, tr, err := S3(c, account, func(o *s3.Options) {
		o.UsePathStyle = true
		o.Retryer = retry.AddWithMaxBackoffDelay(o.Retryer, 10*time.Millisecond)
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tr.CloseIdleConnections)
	return client, tr
}

func upload(ctx context.Context, client *s3.Client, job string, opts ...func(*s3.Options)) (string, error) {
	out, err := client.PutObject(ctx, &s3.PutObjectInput{Bucket: new("bucket"), Key: new("key"), Body: strings.NewReader(job)}, opts...)
	if err != nil {
		return "", err
	}
	return aws.ToString(out.ETag), nil
}

func download(ctx context.Context, client *s3.Client, job string, opts ...func(*s3.Options)) (string, error) {
	out, err := client.GetObject(ctx, &s3.GetObjectInput{Bucket: new("bucket"), Key: &job}, opts...)
	if err != nil {
		return "", err
	}
	defer out.Body.Close()
	body, err := io.ReadAll(out.Body)
	return string(body), err
}

func TestS3Batch(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]func(context.Context, *s3.Client, string, ...func(*s3.Options)) (string, error){
		"uploads": upload, "downloads": download,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProvider(t, batchThrottles, s3SlowDown, s3Object)
			client, tr := s3At(t, p, polite.Config{Rate: polite.PerSecond(100)})
			runBatch(t, func(job string) (string, error) { return call(t.Context(), client, job) })
			p.expect(t, batchAttempts)
			if s := tr.Stats(); s.Sent != 11 || s.Throttled != 3 || s.InFlight != 0 {
				t.Errorf("sent %d, throttled %d, in flight %d; want 11, 3, 0", s.Sent, s.Throttled, s.InFlight)
			}
		})
	}
}

func TestS3RetriesDoNotMultiply(t *testing.T) {
	t.Parallel()
	p := newProvider(t, counts{job: always}, s3SlowDown, nil)
	client, _ := s3At(t, p, unlearned(polite.Config{}))
	_, err := download(t.Context(), client, job)
	if _, ok := errors.AsType[*retry.MaxAttemptsError](err); !ok {
		t.Errorf("err = %v, want the SDK to have used up its attempts", err)
	}
	p.expect(t, counts{job: 8})
}

func TestS3DoesNotRetryARefusal(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil, nil, s3Object)
	client, tr := s3At(t, p, polite.Config{Workers: 1})
	if _, err := upload(tooHeavy(t), client, job); !errors.Is(err, polite.ErrTooCostly) || tr.Stats().Refused != 1 {
		t.Errorf("%v after %d refusals, want ErrTooCostly after 1", err, tr.Stats().Refused)
	}
	p.expect(t, counts{})
}

func TestS3RetriesATimedOutUpload(t *testing.T) {
	t.Parallel()
	stall := func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() }
	p := newProvider(t, counts{job: 1}, stall, s3Object)
	client, _ := s3At(t, p, polite.Config{AttemptTimeout: time.Second})
	if answer, err := upload(t.Context(), client, job); err != nil || answer != job {
		t.Errorf("got %q, %v", answer, err)
	}
}

func TestS3UploadIsNotRedirected(t *testing.T) {
	t.Parallel()
	p := newProvider(t, counts{job: 1}, respond(302, "", "Location", "/bucket/elsewhere"), s3Object)
	client, _ := s3At(t, p, polite.Config{})
	if _, err := upload(t.Context(), client, job); err == nil {
		t.Error("an upload that was not stored succeeded")
	}
	p.expect(t, counts{job: 1})
}

// These are the two ways in which a Transport that retries goes wrong under this SDK.
func TestS3WithoutTheRecipe(t *testing.T) {
	t.Parallel()
	p := newProvider(t, counts{"job-download": always, "job-upload": 1}, s3SlowDown, s3Object)
	client, _ := s3At(t, p, polite.Config{})
	tr := newTransport(t, unlearned(polite.Config{}))
	sdkAttempts := func(n int) func(*s3.Options) {
		return func(o *s3.Options) { o.HTTPClient, o.RetryMaxAttempts = tr.Client(), n }
	}
	if _, err := download(t.Context(), client, "job-download", sdkAttempts(3)); err == nil {
		t.Error("a download that is always throttled succeeded")
	}
	if _, err := upload(t.Context(), client, "job-upload", sdkAttempts(1)); err == nil {
		t.Error("polite replayed an upload that has no GetBody")
	}
	p.expect(t, counts{"job-download": 3 * 4, "job-upload": 1})
}
