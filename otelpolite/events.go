package otelpolite

import (
	"errors"

	"go.opentelemetry.io/otel/metric"

	"github.com/polite/polite"
)

// buckets are in seconds. They reach minutes, as waits for a quota and answers from a model do.
var buckets = []float64{.005, .025, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}

// eventMetrics are the counters and histograms. They come from events and not from
// Stats, whose counts for a host start again once it has been idle.
type eventMetrics struct {
	labels *labels

	attempts, retries, refusals, pauses, outages metric.Int64Counter
	latency, wait                                metric.Float64Histogram
}

func newEventMetrics(meter metric.Meter, l *labels) (*eventMetrics, error) {
	var errs []error
	counter := func(name, unit, help string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(help))
		errs = append(errs, err)
		return c
	}
	seconds := func(name, help string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(help),
			metric.WithExplicitBucketBoundaries(buckets...))
		errs = append(errs, err)
		return h
	}
	m := &eventMetrics{
		labels:   l,
		attempts: counter("polite.attempts", "{attempt}", "Attempts sent, retries included."),
		retries:  counter("polite.retries", "{retry}", "Attempts after which a request backed off to try again."),
		refusals: counter("polite.refusals", "{attempt}", "Attempts refused without being sent."),
		pauses:   counter("polite.pauses", "{pause}", "Responses that made other requests wait."),
		outages:  counter("polite.outages", "{outage}", "Times that a host or the Store stopped answering."),
		latency:  seconds("polite.attempt.duration", "From sending an attempt to the headers of its success."),
		wait:     seconds("polite.wait.duration", "The wait for admission of each attempt that had one."),
	}
	return m, errors.Join(errs...)
}

// record measures under the request's context, so that exemplars lead to its trace.
func (m *eventMetrics) record(e polite.Event) {
	ctx, l := e.Context, m.labels
	host, gate := l.host(e.Host), gateKey.String(string(e.Gate))
	switch e.Kind {
	case polite.EventAttempt:
		m.attempts.Add(ctx, 1, l.with(host, outcome(e)))
		if e.Status > 0 && e.Status < 400 { // rejections are quick, and would flatter a server in trouble
			m.latency.Record(ctx, e.Duration.Seconds(), l.with(host))
		}
	case polite.EventWait:
		m.wait.Record(ctx, e.Duration.Seconds(), l.with(host))
	case polite.EventRetry:
		m.retries.Add(ctx, 1, l.with(host, outcome(e)))
	case polite.EventRefuse:
		m.refusals.Add(ctx, 1, l.with(host, reason(e.Err)))
	case polite.EventPause:
		m.pauses.Add(ctx, 1, l.with(host, gate))
	case polite.EventDown:
		m.outages.Add(ctx, 1, l.with(host, gate))
	}
}
