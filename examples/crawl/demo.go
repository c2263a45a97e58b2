package main

import (
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/politetest"
)

// A demoWeb is one loopback server that plays every host, and the base transport
// that takes every request to it.
type demoWeb struct{ *httptest.Server }

func startDemo() demoWeb {
	hosts := http.NewServeMux()
	hosts.Handle("slow.example/", &politetest.API{Latency: 2 * time.Second})
	hosts.Handle("strict.example/", &politetest.API{Rate: polite.PerSecond(1)})
	hosts.Handle("/", &politetest.API{Latency: 20 * time.Millisecond})
	web := demoWeb{httptest.NewServer(hosts)}
	// All hosts share this one pool, so it needs room for all their connections.
	web.Client().Transport.(*http.Transport).MaxIdleConnsPerHost = 1024
	return web
}

func (d demoWeb) RoundTrip(req *http.Request) (*http.Response, error) {
	local := req.Clone(req.Context())
	local.Host = req.URL.Host
	local.URL.Scheme, local.URL.Host = "http", d.Listener.Addr().String()
	return d.Client().Transport.RoundTrip(local)
}
