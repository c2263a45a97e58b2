// Package redisserver runs throwaway Redis servers on loopback, for the tests,
// benchmarks and examples of this module.
package redisserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Server is one process, which keeps nothing when it ends.
type Server struct {
	Addr string

	program, dir string
	args         []string
	cmd          *exec.Cmd
	exited       chan struct{}
}

// Start runs program, such as redis-server, on a free port.
func Start(program string) (*Server, error) { return start(program, false) }

func start(program string, cluster bool) (*Server, error) {
	dir, err := os.MkdirTemp("", "redisserver")
	if err != nil {
		return nil, err
	}
	// Another process may take a port between its choice and its use.
	for range 3 {
		var ports []string
		if ports, err = freePorts(2); err != nil {
			break
		}
		s := &Server{Addr: "127.0.0.1:" + ports[0], program: program, dir: dir}
		s.args = []string{"--bind", "127.0.0.1", "--port", ports[0], "--dir", dir, "--save", ""}
		if cluster {
			s.args = append(s.args, "--cluster-enabled", "yes", "--cluster-port", ports[1])
		}
		if err = s.Restart(); err == nil {
			return s, nil
		}
	}
	return nil, errors.Join(err, os.RemoveAll(dir))
}

func freePorts(n int) ([]string, error) {
	var ports []string
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close() // only at the end, so that the ports differ
		ports = append(ports, strconv.Itoa(l.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}

// Restart runs a killed server again on its port, and waits until it listens.
func (s *Server) Restart() error {
	cmd, exited := exec.Command(s.program, s.args...), make(chan struct{})
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		_ = cmd.Wait() // it ends by being killed
		close(exited)
	}()
	s.cmd, s.exited = cmd, exited
	err := await(func() error {
		conn, err := net.Dial("tcp", s.Addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}, exited)
	if err != nil {
		s.Kill()
		return fmt.Errorf("starting %s: %w", s.program, err)
	}
	return nil
}

// await calls try until it succeeds, for a while.
func await(try func() error, exited <-chan struct{}) error {
	timeout := time.After(15 * time.Second)
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-exited:
			return errors.New("it exited")
		case <-timeout:
			return err
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Signal sends a signal to the server's process.
func (s *Server) Signal(sig os.Signal) error { return s.cmd.Process.Signal(sig) }

// Kill ends the process at once, as a crash would.
func (s *Server) Kill() {
	_ = s.cmd.Process.Kill() // fails only if it has ended already
	<-s.exited
}

// Close kills the server and removes its files.
func (s *Server) Close() error {
	s.Kill()
	return os.RemoveAll(s.dir)
}

func (s *Server) do(args ...any) (string, error) {
	client := redis.NewClient(&redis.Options{Addr: s.Addr, Protocol: 2})
	defer client.Close()
	return client.Do(context.Background(), args...).Text()
}
