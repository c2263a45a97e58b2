package otelpolite_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/polite/polite"
	"github.com/polite/polite/otelpolite"
)

// A rig is a MeterProvider that a test can read.
type rig struct {
	t        *testing.T
	reader   *sdkmetric.ManualReader
	provider *sdkmetric.MeterProvider
}

func newRig(t *testing.T) *rig {
	reader := sdkmetric.NewManualReader()
	// With the SDK's own limit off, any bound that a test sees is ours.
	return &rig{t, reader, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader), sdkmetric.WithCardinalityLimit(0))}
}

// transport returns one that reports to r, and that lives until the test ends.
func (r *rig) transport(c polite.Config, o otelpolite.Options) *polite.Transport {
	r.t.Helper()
	c.Logger, o.MeterProvider = slog.New(slog.DiscardHandler), r.provider
	tr, err := otelpolite.New(c, o)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(tr.CloseIdleConnections)
	return tr
}

// series returns each value by a name like "attempts{host=a.test,outcome=ok}", which
// leaves out "polite." and the default Transport's name. A histogram gives two.
func (r *rig) series() map[string]float64 {
	r.t.Helper()
	var collected metricdata.ResourceMetrics
	if err := r.reader.Collect(context.Background(), &collected); err != nil {
		r.t.Fatal(err)
	}
	values := map[string]float64{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				addPoints(values, m.Name, data.DataPoints)
			case metricdata.Sum[float64]:
				addPoints(values, m.Name, data.DataPoints)
			case metricdata.Gauge[float64]:
				addPoints(values, m.Name, data.DataPoints)
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					values[label(m.Name+".count", p.Attributes)] = float64(p.Count)
					values[label(m.Name+".sum", p.Attributes)] = p.Sum
				}
			default:
				r.t.Fatalf("%s is a %T", m.Name, data)
			}
		}
	}
	return values
}

func addPoints[N int64 | float64](values map[string]float64, name string, points []metricdata.DataPoint[N]) {
	for _, p := range points {
		values[label(name, p.Attributes)] = float64(p.Value)
	}
}

func label(name string, attrs attribute.Set) string {
	attrs, _ = attrs.Filter(func(kv attribute.KeyValue) bool { return kv != attribute.String("polite.transport", "default") })
	return strings.ReplaceAll(name+"{"+attrs.Encoded(attribute.DefaultEncoder())+"}", "polite.", "")
}

func (r *rig) expect(want map[string]float64) {
	r.t.Helper()
	got := r.series()
	for name, value := range want {
		if v, ok := got[name]; !ok {
			r.t.Errorf("no %s among %v", name, got)
		} else if v != value {
			r.t.Errorf("%s = %v, want %v", name, v, value)
		}
	}
}

// spanEvents runs work inside a span, and returns that span's events, labelled like series.
func spanEvents(t *testing.T, work func(context.Context)) (events []string) {
	ctx, span := sdktrace.NewTracerProvider().Tracer("test").Start(t.Context(), "job")
	work(ctx)
	span.End()
	for _, e := range span.(sdktrace.ReadOnlySpan).Events() {
		events = append(events, label(e.Name, attribute.NewSet(e.Attributes...)))
	}
	return events
}

// A server is a base transport that opens no socket.
type server func(*http.Request) (*http.Response, error)

func (s server) RoundTrip(req *http.Request) (*http.Response, error) { return s(req) }

// reply returns a response with the headers given as names and values in turn.
func reply(status int, headers ...string) *http.Response {
	resp := &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("body"))}
	for i := 0; i < len(headers); i += 2 {
		resp.Header.Set(headers[i], headers[i+1])
	}
	return resp
}

// inTurn returns a server that gives each of replies once, and then only successes.
func inTurn(replies ...*http.Response) server {
	queue := make(chan *http.Response, len(replies))
	for _, resp := range replies {
		queue <- resp
	}
	return func(*http.Request) (*http.Response, error) {
		select {
		case resp := <-queue:
			return resp, nil
		default:
			return reply(http.StatusOK), nil
		}
	}
}

// get returns the status, or 0 after an error.
func get(ctx context.Context, tr *polite.Transport, url string, headers ...string) int {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		panic(err)
	}
	req.Header = reply(0, headers...).Header
	resp, err := tr.RoundTrip(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}
