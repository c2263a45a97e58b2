package otelpolite_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/polite/polite"
	"github.com/polite/polite/otelpolite"
	"github.com/polite/polite/politetest"
)

// The second request of a job is refused, and the job's span says why.
func ExampleNew() {
	config := polite.Config{Base: new(politetest.API), Rate: polite.PerHour(1), MaxWait: time.Minute}

	t, err := otelpolite.New(config, otelpolite.Options{Name: "search"})
	if err != nil {
		log.Fatal(err)
	}
	client := t.Client()

	ctx, span := sdktrace.NewTracerProvider().Tracer("example").Start(context.Background(), "job")
	for range 2 {
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "https://api.example.com/search", nil)
		if resp, err := client.Do(req); err == nil {
			resp.Body.Close()
		}
	}
	span.End()

	for _, event := range span.(sdktrace.ReadOnlySpan).Events() {
		for _, attr := range event.Attributes {
			if attr.Key == "polite.gate" {
				fmt.Println(event.Name, "at the", attr.Value.AsString(), "gate")
			}
		}
	}
	// Output: polite.refuse at the rate gate
}
