package redisstore_test

import (
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/polite/polite"
	"github.com/polite/polite/redisstore"
)

// Eight processes run this, and send 500 requests a minute between them.
func Example() {
	rdb := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	store, err := redisstore.New(rdb, redisstore.Options{Name: "github", Peers: 8})
	if err != nil {
		log.Fatal(err)
	}
	t, err := polite.New(polite.Config{Rate: polite.PerMinute(500), Workers: 32, Store: store})
	if err != nil {
		log.Fatal(err)
	}
	client := t.Client()
	defer client.CloseIdleConnections()
}
