package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// figures is what one section measured, and how.
type figures struct {
	Machine  string
	Commands []string
	Rounds   int

	Results    []result   `json:",omitempty"`
	Timelines  []timeline `json:",omitempty"`
	Sweep      *sweep     `json:",omitempty"`
	Noise      *sweep     `json:",omitempty"`
	Benchmarks benchmarks `json:",omitempty"`
}

// result, timeline and sweep mirror what the tests in bench/ save.

type result struct {
	Scenario, Contender string
	Median              map[string]float64
}

type timeline struct {
	Contender      string
	Figures        map[string]float64
	Sent, Rejected []int // in each second
}

type sweep struct {
	Cases, RunAgain, Failed int
	MostLostPct             float64
	MostLostCase            string
	Any, Unhalved           struct {
		Slowdown float64
		Case     string
	}
}

// benchmarks holds each round's value, by name and unit: "Overhead/bare/serial ns/op".
type benchmarks map[string][]float64

func intoResults(f *figures, data []byte) error {
	var more []result
	err := json.Unmarshal(data, &more)
	f.Results = append(f.Results, more...)
	return err
}

func intoTimelines(f *figures, data []byte) error { return json.Unmarshal(data, &f.Timelines) }
func intoSweep(f *figures, data []byte) error     { return json.Unmarshal(data, &f.Sweep) }
func intoNoise(f *figures, data []byte) error     { return json.Unmarshal(data, &f.Noise) }

// benchmarkLine leaves out of the name the GOMAXPROCS that go test adds to it.
var benchmarkLine = regexp.MustCompile(`(?m)^Benchmark(\S+?)(?:-\d+)?[ \t]+\d+[ \t]+(.+)$`)

func intoBenchmarks(f *figures, output []byte) error {
	lines := benchmarkLine.FindAllStringSubmatch(string(output), -1)
	if lines == nil {
		return fmt.Errorf("no benchmark ran:\n%s", output)
	}
	if f.Benchmarks == nil {
		f.Benchmarks = benchmarks{}
	}
	for _, line := range lines {
		for rest := strings.Fields(line[2]); len(rest) >= 2; rest = rest[2:] {
			x, err := strconv.ParseFloat(rest[0], 64)
			if err != nil {
				return err
			}
			key := line[1] + " " + rest[1]
			f.Benchmarks[key] = append(f.Benchmarks[key], x)
		}
	}
	return nil
}

func figuresPath(section string) string { return filepath.Join("figures", section+".json") }

// Arrays of numbers and objects of numbers are saved on one line each.
var (
	numbers = regexp.MustCompile(`\[[-+\d.e,\s]+\]|\{(\s*"\w+": [-+\d.e]+,?)+\s*\}`)
	indent  = regexp.MustCompile(`\n\s*`)
)

func (f *figures) save(section string) error {
	data, err := json.MarshalIndent(f, "", " ")
	if err != nil {
		return err
	}
	data = numbers.ReplaceAllFunc(data, func(b []byte) []byte { return indent.ReplaceAll(b, nil) })
	return os.WriteFile(figuresPath(section), append(data, '\n'), 0o644)
}

func readJSON[T any](path string, into *T) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
