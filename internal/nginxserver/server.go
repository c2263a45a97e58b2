// Package nginxserver runs throwaway nginx servers on loopback, for the tests
// and benchmarks of this module.
package nginxserver

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// config serves a file, since "return 200" would bypass limit_req. It runs
// as one process, so that there is one to stop and no other user to let in.
const config = `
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
	%s
	server {
		listen %s;
		root .;
		%s
	}
}`

// Start runs nginx until the test ends, with more directives for its http and
// server blocks, and returns the URL of a file that reads "ok". Without nginx it
// skips the test, or fails it if POLITE_REQUIRE_SERVERS is 1.
func Start(tb testing.TB, inHTTP, inServer string) (url string) {
	tb.Helper()
	program := find(tb)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	addr, dir := listener.Addr().String(), tb.TempDir()
	listener.Close()
	for name, text := range map[string]string{"nginx.conf": fmt.Sprintf(config, inHTTP, addr, inServer), "file": "ok"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			tb.Fatal(err)
		}
	}

	var stderr bytes.Buffer
	cmd := exec.CommandContext(tb.Context(), program, "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		tb.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // it is killed when the test ends
	}()
	tb.Cleanup(func() { <-exited })

	// nginx writes its pid once it is listening.
	for patience := time.After(time.Minute); ; {
		if _, err := os.Stat(filepath.Join(dir, "nginx.pid")); err == nil {
			return "http://" + addr + "/file"
		}
		select {
		case <-exited:
			tb.Fatalf("nginx exited: %s", &stderr)
		case <-patience:
			tb.Fatal("nginx did not start")
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func find(tb testing.TB) (program string) {
	tb.Helper()
	program, err := exec.LookPath("nginx")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/nginx")
	}
	if err != nil && os.Getenv("POLITE_REQUIRE_SERVERS") == "1" {
		tb.Fatal(err)
	} else if err != nil {
		tb.Skip("nginx is not installed")
	}
	return program
}
