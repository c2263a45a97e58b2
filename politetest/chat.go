package politetest

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

const (
	defaultOutput = 16       // tokens, when the request sets no maximum
	maxChatSize   = 64 << 20 // a larger body is an upload, and is not kept
	maxCount      = 1 << 29  // keeps the sum of two counts within any int
)

// A chat is a chat request, reduced to what its answer needs.
type chat struct {
	model         []byte // as JSON
	stream        bool
	input, output int
}

// readChat reads body to its end. It returns nil if that is not a chat request.
func readChat(body io.Reader, usage func(string, int) (int, int)) (*chat, error) {
	if body == nil {
		return nil, nil
	}
	data, err := io.ReadAll(io.LimitReader(body, maxChatSize))
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(io.Discard, body); err != nil {
		return nil, err
	}
	var req struct {
		Model               string
		Messages            []struct{ Content json.RawMessage }
		Stream              bool
		MaxTokens           float64 `json:"max_tokens"` // some encoders write 100 as 100.0
		MaxCompletionTokens float64 `json:"max_completion_tokens"`
	}
	// Decoding goes on past a field of the wrong type, which must not make a chat free.
	if _ = json.Unmarshal(data, &req); req.Messages == nil {
		return nil, nil
	}
	var prompt strings.Builder
	for _, m := range req.Messages {
		prompt.WriteString(textOf(m.Content))
	}
	if usage == nil {
		usage = defaultUsage
	}
	maxTokens := min(max(0, req.MaxTokens, req.MaxCompletionTokens), maxCount)
	input, output := usage(prompt.String(), int(maxTokens))
	model, err := json.Marshal(req.Model)
	return &chat{model: model, stream: req.Stream, input: clamp(input), output: clamp(output)}, err
}

// textOf reads a message's content, which is a string or a list of parts.
func textOf(content json.RawMessage) (text string) {
	var parts []struct{ Text string }
	if json.Unmarshal(content, &text) != nil && json.Unmarshal(content, &parts) == nil {
		for _, p := range parts {
			text += p.Text
		}
	}
	return text
}

func defaultUsage(prompt string, maxTokens int) (input, output int) {
	if maxTokens == 0 {
		maxTokens = defaultOutput
	}
	return (len(prompt) + 3) / 4, maxTokens
}

func clamp(n int) int { return min(max(n, 0), maxCount) }

func (c *chat) cost() int {
	if c == nil {
		return 0
	}
	return c.input + c.output
}

func (c *chat) completion() []byte {
	const choice = `{"index":0,"message":{"role":"assistant","content":"OK"},"finish_reason":"stop"}`
	return []byte(c.object("chat.completion", choice, c.usage()) + "\n")
}

// events always ends with the usage, which OpenAI sends only on request.
func (c *chat) events() []byte {
	const kind = "chat.completion.chunk"
	var stream []byte
	for _, data := range []string{
		c.object(kind, `{"index":0,"delta":{"role":"assistant","content":"OK"},"finish_reason":null}`, "null"),
		c.object(kind, `{"index":0,"delta":{},"finish_reason":"stop"}`, "null"),
		c.object(kind, "", c.usage()),
		"[DONE]",
	} {
		stream = fmt.Appendf(stream, "data: %s\n\n", data)
	}
	return stream
}

func (c *chat) object(kind, choice, usage string) string {
	const format = `{"id":"chatcmpl-politetest","object":%q,"created":0,"model":%s,"choices":[%s],"usage":%s}`
	return fmt.Sprintf(format, kind, c.model, choice, usage)
}

func (c *chat) usage() string {
	return fmt.Sprintf(`{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}`, c.input, c.output, c.cost())
}
