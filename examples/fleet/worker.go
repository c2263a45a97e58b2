package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/polite/polite"
	"github.com/polite/polite/redisstore"
)

// patience is twice what the whole fleet's jobs need at the limit.
const patience = 8 * time.Second

// A result is what one process tells its parent.
type result struct {
	Finished  int
	Diagnosis string
}

// work is one process of the fleet. Without an address it shares nothing.
func work(url, addr string) error {
	config := polite.Config{Rate: limit, Workers: 16}
	if addr != "" {
		rdb := redis.NewClient(&redis.Options{Addr: addr})
		defer rdb.Close()
		store, err := redisstore.New(rdb, redisstore.Options{Name: "fleet-example", Peers: processes})
		if err != nil {
			return err
		}
		config.Store = store
	}
	t, err := polite.New(config)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var finished atomic.Int64
	var wg sync.WaitGroup
	for range jobs {
		wg.Go(func() {
			if fetch(ctx, t.Client(), url) {
				finished.Add(1)
			}
		})
	}
	wg.Wait()
	return json.NewEncoder(os.Stdout).Encode(result{int(finished.Load()), t.Stats().Diagnosis.String()})
}

// fetch reports whether a job succeeded.
func fetch(ctx context.Context, client *http.Client, url string) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	resp, err := client.Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err == nil && resp.StatusCode == http.StatusOK
}
