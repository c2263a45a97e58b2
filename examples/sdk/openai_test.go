package sdk

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/polite/polite"
)

var (
	openAIThrottle = respond(429, `{"error":{"type":"requests","code":"rate_limit_exceeded","message":"Rate limit reached"}}`,
		"Retry-After-Ms", "20")
	openAIUnpaid  = respond(429, `{"error":{"type":"insufficient_quota","code":"insufficient_quota","message":"No credit"}}`)
	openAIFailure = respond(500, `{"error":{"type":"server_error","message":"Sorry"}}`, "Retry-After-Ms", "1")
)

// openAIChat answers with the job's name, and says that this took so many tokens.
func openAIChat(tokens int) http.HandlerFunc {
	usage := fmt.Sprintf(`"usage":{"prompt_tokens":1,"completion_tokens":%d,"total_tokens":%d}`, tokens-1, tokens)
	return func(w http.ResponseWriter, req *http.Request) {
		body := bodyOf(req)
		if !strings.Contains(body, `"stream":true`) {
			respond(200, `{"choices":[{"message":{"content":"$job"}}],`+usage+`}`)(w, req)
			return
		}
		events := `data: {"choices":[{"delta":{"content":"$job"}}],"usage":null}` + "\n\n"
		if strings.Contains(body, `"include_usage":true`) {
			events += `data: {"choices":[],` + usage + "}\n\n"
		}
		respond(200, events+"data: [DONE]\n\n", "Content-Type", "text/event-stream")(w, req)
	}
}

func openAIAt(p *provider, tr *polite.Transport, opts ...option.RequestOption) openai.Client {
	return OpenAI(tr, append(opts, option.WithBaseURL(p.URL), option.WithAPIKey("dummy"))...)
}

func openAIPrompt(job string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model:               "model",
		Messages:            []openai.ChatCompletionMessageParamUnion{openai.UserMessage(job)},
		MaxCompletionTokens: openai.Int(10),
	}
}

func TestOpenAIBatch(t *testing.T) {
	t.Parallel()
	p := newProvider(t, batchThrottles, openAIThrottle, openAIChat(10))
	client := openAIAt(p, newTransport(t, OpenAIConfig(polite.PerSecond(100), hourly(10_000))))
	runBatch(t, func(job string) (string, error) {
		chat, err := client.Chat.Completions.New(t.Context(), openAIPrompt(job))
		if err != nil {
			return "", err
		}
		return chat.Choices[0].Message.Content, nil
	})
	p.expect(t, batchAttempts)
}

func TestOpenAIStreamedBatch(t *testing.T) {
	t.Parallel()
	p := newProvider(t, batchThrottles, openAIThrottle, openAIChat(10))
	client := openAIAt(p, newTransport(t, OpenAIConfig(polite.PerSecond(100), hourly(10_000))))
	runBatch(t, func(job string) (string, error) { return StreamOpenAI(t.Context(), client, openAIPrompt(job)) })
	p.expect(t, batchAttempts)
}

func TestOpenAIStreamSettles(t *testing.T) {
	t.Parallel()
	c := OpenAIConfig(polite.Rate{}, hourly(1000))
	c.MaxWait = time.Minute
	p := newProvider(t, nil, nil, openAIChat(2000)) // far more than the estimate
	client := openAIAt(p, newTransport(t, c))

	// A stream that does not ask for its usage pays only the estimate.
	unasked := client.Chat.Completions.NewStreaming(t.Context(), openAIPrompt("job-unasked"))
	for unasked.Next() {
	}
	if err := errors.Join(unasked.Err(), unasked.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := StreamOpenAI(t.Context(), client, openAIPrompt("job-settled")); err != nil {
		t.Fatal(err)
	}
	_, err := StreamOpenAI(t.Context(), client, openAIPrompt("job-indebted"))
	expectOverBudget(t, err, "tokens")
	p.expect(t, counts{"job-unasked": 1, "job-settled": 1})
}

func TestOpenAIStreamSurvivesAFailure(t *testing.T) {
	t.Parallel()
	p := newProvider(t, counts{job: 1}, openAIFailure, openAIChat(10))
	if _, err := StreamOpenAI(t.Context(), openAIAt(p, newTransport(t, polite.Config{})), openAIPrompt(job)); err != nil {
		t.Error(err)
	}
	p.expect(t, counts{job: 2})
}

func TestOpenAIRetriesDoNotMultiply(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		name             string
		refuse           http.HandlerFunc
		status, attempts int
	}{
		{"only polite retries a throttle", openAIThrottle, 429, 4},
		{"neither retries a lack of credit", openAIUnpaid, 429, 1},
		{"only the SDK retries a failed POST", openAIFailure, 500, 3},
	} {
		t.Run(tt.name, func(t *testing.T) {
			p := newProvider(t, counts{job: always}, tt.refuse, nil)
			client := openAIAt(p, newTransport(t, unlearned(polite.Config{})), option.WithMaxRetries(2)) // the SDK's default
			_, err := client.Chat.Completions.New(t.Context(), openAIPrompt(job))
			if e, ok := errors.AsType[*openai.Error](err); !ok || e.StatusCode != tt.status {
				t.Errorf("err = %v, want the SDK's own for a %d", err, tt.status)
			}
			p.expect(t, counts{job: tt.attempts})
		})
	}
}

func TestOpenAIRetriesARefusalUnlessTurnedOff(t *testing.T) {
	t.Parallel()
	p, tr := newProvider(t, nil, nil, openAIChat(10)), newTransport(t, polite.Config{Workers: 1})
	client := openAIAt(p, tr)
	if _, err := client.Chat.Completions.New(tooHeavy(t), openAIPrompt(job)); !errors.Is(err, polite.ErrTooCostly) || tr.Stats().Refused != 1 {
		t.Errorf("the recipe: %v after %d refusals, want ErrTooCostly after 1", err, tr.Stats().Refused)
	}
	if _, err := client.Chat.Completions.New(tooHeavy(t), openAIPrompt(job), option.WithMaxRetries(2)); tr.Stats().Refused != 1+3 {
		t.Errorf("with two retries: %v after %d more refusals, want 3", err, tr.Stats().Refused-1)
	}
	p.expect(t, counts{})
}
