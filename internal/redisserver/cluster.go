package redisserver

import (
	"errors"
	"net"
	"slices"
	"strings"
)

const hashSlots = 16384

// StartCluster runs n masters that divide the hash slots between them.
func StartCluster(program string, n int) (nodes []*Server, err error) {
	defer func() {
		if err != nil {
			for _, s := range nodes {
				err = errors.Join(err, s.Close())
			}
			nodes = nil
		}
	}()
	for i := range n {
		s, err := start(program, true)
		if err != nil {
			return nodes, err
		}
		nodes = append(nodes, s)
		if _, err := s.do("cluster", "addslotsrange", i*hashSlots/n, (i+1)*hashSlots/n-1); err != nil {
			return nodes, err
		}
		host, port, _ := net.SplitHostPort(s.Addr)
		bus := s.args[slices.Index(s.args, "--cluster-port")+1]
		for _, other := range nodes[:i] {
			if _, err := other.do("cluster", "meet", host, port, bus); err != nil {
				return nodes, err
			}
		}
	}
	for _, s := range nodes {
		if err := s.AwaitCluster(); err != nil {
			return nodes, err
		}
	}
	return nodes, nil
}

// AwaitCluster waits until a node serves its slots, which is about two seconds
// after it starts.
func (s *Server) AwaitCluster() error {
	return await(func() error {
		info, err := s.do("cluster", "info")
		if err == nil && !strings.Contains(info, "cluster_state:ok") {
			err = errors.New("the cluster has not formed")
		}
		return err
	}, s.exited)
}
