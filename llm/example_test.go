package llm_test

import (
	"fmt"
	"log"
	"net/http"
	"strings"

	"github.com/polite/polite"
	"github.com/polite/polite/llm"
)

const question = `{"model":"small","max_tokens":100,"messages":[{"role":"user","content":"Why is the sky blue?"}]}`

func request(url, body string) *http.Request {
	req, err := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		log.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/json")
	return req
}

func ExampleTokens() {
	budget := llm.Tokens(polite.PerMinute(30_000))

	// 20 bytes of text, and room for 100 tokens of output.
	fmt.Println(budget.Cost(request("https://api.example/v1/chat/completions", question)))
	// Output: 105
}

func ExampleByModel() {
	fmt.Println(llm.ByModel(request("https://api.example/v1/chat/completions", question)))
	fmt.Println(llm.ByModel(request("https://api.example/v1beta/models/large:generateContent", `{}`)))
	// Output:
	// small
	// large
}

func ExampleEstimator() {
	words := llm.Estimator{
		Count:         func(model, text string) int { return len(strings.Fields(text)) * 4 / 3 },
		DefaultOutput: 1000,
	}
	budget := words.Tokens(polite.PerMinute(30_000))

	fmt.Println(budget.Cost(request("https://api.example/v1/responses", `{"input":"Name three rivers."}`)))
	// Output: 1004
}
