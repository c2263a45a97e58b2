package sdk

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/polite/polite"
)

func TestPrometheus(t *testing.T) {
	t.Parallel()
	const secret = "dummy-secret"
	mux := http.NewServeMux()
	tr, err := Prometheus(polite.Config{Workers: 4, Rate: polite.PerSecond(100)}, mux)
	if err != nil {
		t.Fatal(err)
	}
	defer tr.CloseIdleConnections()
	metrics := httptest.NewServer(mux)
	defer metrics.Close()

	p := newProvider(t, batchThrottles, plainThrottle, plainAnswer)
	runBatch(t, func(job string) (string, error) { return fetch(tr.Client(), p.URL+"/"+job+"?key="+secret) })
	page, err := fetch(metrics.Client(), metrics.URL+"/metrics")
	if err != nil {
		t.Fatal(err)
	}

	expand := strings.NewReplacer("$host", `polite_host="`+p.Listener.Addr().String()+`"`, "$name", `polite_transport="default"`)
	for _, line := range []string{
		`polite_attempts_total{$host,polite_outcome="ok",$name} 8` + "\n",
		`polite_attempts_total{$host,polite_outcome="throttled",$name} 3` + "\n",
		`polite_retries_total{$host,polite_outcome="throttled",$name} 3` + "\n",
		`polite_attempt_duration_seconds_count{$host,$name} 8` + "\n",
		`polite_in_flight{$host,$name} 0` + "\n",
		`polite_limit_workers{polite_host="_shared",polite_source="configured",$name} 4` + "\n",
		`polite_limit_rate_per_second{polite_host="_shared",polite_source="configured",$name} 100` + "\n",
		`polite_waited_seconds_total{polite_gate="pause",$name} `,
		`polite_wait_duration_seconds_bucket{$host,$name,le="300"} `,
		`polite_bottleneck{polite_bottleneck=`,
	} {
		if line = expand.Replace(line); !strings.Contains(page, "\n"+line) {
			t.Errorf("no line starts with %q", line)
		}
	}
	if strings.Contains(page, secret) {
		t.Error("the credential is on the page")
	}
	if t.Failed() {
		t.Log(page)
	}
}
