package polite_test

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/polite/polite"
)

// nginxConfig serves a file, since "return 200" would bypass limit_req. It runs
// as one process, so that there is one to stop and no other user to let in.
const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
error_log stderr crit;
events { worker_connections 512; }
http {
	access_log off;
	client_body_temp_path tmp;
	proxy_temp_path tmp;
	fastcgi_temp_path tmp;
	uwsgi_temp_path tmp;
	scgi_temp_path tmp;
	limit_req_zone $server_port zone=api:1m rate=100r/s;
	server {
		listen %s;
		root .;
		limit_req zone=api burst=20 nodelay;
	}
}`

// startNginx returns the URL of a file behind a limit of 100 requests a second.
func startNginx(t *testing.T) (url string) {
	t.Helper()
	program, err := exec.LookPath("nginx")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/nginx")
	}
	if err != nil && os.Getenv("POLITE_REQUIRE_SERVERS") == "1" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("nginx is not installed")
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr, dir := listener.Addr().String(), t.TempDir()
	listener.Close()
	for name, text := range map[string]string{"nginx.conf": fmt.Sprintf(nginxConfig, addr), "file": "ok"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // it is killed when the test ends
	}()
	t.Cleanup(func() { <-exited })

	// nginx writes its pid once it is listening.
	for patience := time.After(time.Minute); ; {
		if _, err := os.Stat(filepath.Join(dir, "nginx.pid")); err == nil {
			return "http://" + addr + "/file"
		}
		select {
		case <-exited:
			t.Fatalf("nginx exited: %s", &stderr)
		case <-patience:
			t.Fatal("nginx did not start")
		case <-time.After(10 * ms):
		}
	}
}

func TestAgainstNginx(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes 11 seconds")
	}
	const jobs, workers = 1000, 64
	run := func(t *testing.T, url string, rt http.RoundTripper) (lost int64) {
		var started, failed atomic.Int64
		ctx := within(t, 2*time.Minute)
		crowd(workers, func(int) (r result) {
			for started.Add(1) <= jobs {
				if r = get(ctx, rt, url); r.status != 200 || r.body != "ok" {
					failed.Add(1)
				}
			}
			return r
		})()
		return failed.Load()
	}

	t.Run("a plain client is mostly rejected", func(t *testing.T) {
		plain := &http.Transport{MaxIdleConnsPerHost: workers}
		defer plain.CloseIdleConnections()
		lost := run(t, startNginx(t), plain)
		if t.Logf("%d of %d lost", lost, jobs); lost <= jobs/2 || lost == jobs {
			t.Error("want most to be lost, but not all")
		}
	})

	t.Run("polite loses nothing", func(t *testing.T) {
		url, start := startNginx(t), time.Now()
		tr := newTransport(t, polite.Config{Rate: polite.PerSecond(90), Workers: workers})
		defer tr.CloseIdleConnections()
		lost := run(t, url, tr)
		rejected := tr.Stats().Sent - (jobs - lost)
		if t.Logf("%d of %d lost and %d attempts rejected, in %v", lost, jobs, rejected, time.Since(start)); lost > 0 || rejected >= jobs/100 {
			t.Error("want none lost, and under 1% rejected")
		}
	})
}
