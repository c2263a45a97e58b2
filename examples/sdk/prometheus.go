package sdk

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/polite/polite"
	"github.com/polite/polite/otelpolite"
)

// Prometheus returns a new Transport, whose metrics mux then serves at /metrics.
func Prometheus(c polite.Config, mux *http.ServeMux) (*polite.Transport, error) {
	registry := prometheus.NewRegistry()
	exporter, err := otelprom.New(otelprom.WithRegisterer(registry), otelprom.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))

	provider := metric.NewMeterProvider(metric.WithReader(exporter))
	return otelpolite.New(c, otelpolite.Options{MeterProvider: provider})
}
