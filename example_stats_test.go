package polite_test

import (
	"expvar"
	"fmt"
	"log"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/politetest"
)

func ExampleTransport_Stats() {
	// The API allows one request a minute, and the Transport has not been told.
	api := &politetest.API{Rate: polite.PerMinute(1)}
	t, err := polite.New(polite.Config{Base: api, Retry: polite.Retry{Attempts: 1}})
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		resp, err := t.Client().Get("https://api.example.com/items")
		if err != nil {
			log.Fatal(err)
		}
		resp.Body.Close()
	}

	s := t.Stats()
	fmt.Println("bottleneck:", s.Diagnosis.Bottleneck) // s.Diagnosis prints as a sentence, with the remedy
	for name, host := range s.Hosts {
		fmt.Printf("%s: %d sent, %d throttled, paused for %v\n", name, host.Sent, host.Throttled, host.Paused.Round(time.Minute))
	}
	// Output:
	// bottleneck: throttling
	// api.example.com: 2 sent, 1 throttled, paused for 1m0s
}

func ExampleTransport_Stats_expvar() {
	t, err := polite.New(polite.Config{})
	if err != nil {
		log.Fatal(err)
	}
	expvar.Publish("polite", expvar.Func(func() any { return t.Stats() }))
}

func ExampleEvent() {
	t, err := polite.New(polite.Config{
		Base: &politetest.API{},
		OnEvent: func(e polite.Event) {
			if e.Kind == polite.EventAttempt {
				fmt.Println(e.Host, "answered", e.Status, "to attempt", e.Attempt)
			}
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	resp, err := t.Client().Get("https://api.example.com/items")
	if err != nil {
		log.Fatal(err)
	}
	resp.Body.Close()
	// Output: api.example.com answered 200 to attempt 1
}
