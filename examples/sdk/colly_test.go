package sdk

import (
	"maps"
	"sync"
	"testing"

	"github.com/gocolly/colly/v2"

	"github.com/polite/polite"
)

func TestCollyBatch(t *testing.T) {
	t.Parallel()
	p := newProvider(t, batchThrottles, plainThrottle, plainAnswer)
	c := Colly(newTransport(t, polite.Config{PerHost: polite.Limits{Workers: 4}}), colly.Async())

	var mu sync.Mutex
	got, want := counts{}, counts{}
	c.OnResponse(func(r *colly.Response) {
		mu.Lock()
		defer mu.Unlock()
		got[string(r.Body)]++
	})
	c.OnError(func(r *colly.Response, err error) { t.Errorf("%v: %v", r.Request.URL, err) })
	for job := range batchAttempts {
		want[job] = 1
		if err := c.Visit(p.URL + "/" + job); err != nil {
			t.Error(err)
		}
	}
	c.Wait()

	if !maps.Equal(got, want) {
		t.Errorf("pages %v, want %v", got, want)
	}
	p.expect(t, batchAttempts)
}

func TestCollyTimesTheQueueUnlessTurnedOff(t *testing.T) {
	t.Parallel()
	var spy deadlineSpy
	p, tr := newProvider(t, nil, nil, plainAnswer), newTransport(t, polite.Config{Key: spy.key})
	plain := colly.NewCollector()
	plain.WithTransport(tr)
	if err := plain.Visit(p.URL); err != nil || !spy.had {
		t.Errorf("without the recipe: err = %v, deadline = %v; want a deadline", err, spy.had)
	}
	if err := Colly(tr).Visit(p.URL); err != nil || spy.had {
		t.Errorf("with it: err = %v, deadline = %v; want neither", err, spy.had)
	}
}

func TestCollyProxySetterReplacesTheTransport(t *testing.T) {
	t.Parallel()
	p, tr := newProvider(t, nil, nil, plainAnswer), newTransport(t, polite.Config{})
	c := Colly(tr)
	if err := c.SetProxy(p.URL); err != nil {
		t.Fatal(err)
	}
	if err := c.Visit(p.URL + "/" + job); err != nil || tr.Stats().Sent != 0 {
		t.Errorf("err = %v, and polite sent %d; want it to be bypassed", err, tr.Stats().Sent)
	}
	p.expect(t, counts{job: 1})
}
