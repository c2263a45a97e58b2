package politetest_test

import (
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/politetest"
)

func ExampleAPI() {
	api := &politetest.API{Rate: polite.Rate{N: 60, Per: time.Hour, Burst: 2}}
	client := &http.Client{Transport: api}

	for range 3 {
		resp, err := client.Get("https://api.example/items")
		if err != nil {
			log.Fatal(err)
		}
		resp.Body.Close()
		fmt.Println(resp.Status)
	}
	fmt.Printf("%+v\n", api.Stats())
	// Output:
	// 200 OK
	// 200 OK
	// 429 Too Many Requests
	// {Served:2 Rejected:1 Tokens:0 Peak:1}
}
