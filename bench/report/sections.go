package main

import (
	"regexp"
	"strconv"
	"strings"
)

// A section is measured as a whole, and has one file of figures.
type section struct {
	name      string
	rounds    int  // each round runs every command once, so what is compared is interleaved
	together  bool // its commands may run at once, as they mostly sleep or keep virtual time
	onRequest bool // it is slow, and depends on neither polite's code nor the machine
	commands  []command
}

// A command is one run of go test.
type command struct {
	dir   string   // from the repository's root
	flags []string // of go test itself: name, value, name, value...
	own   []string // of the package's tests
	// into reads the JSON that a test saves, or the lines that a benchmark prints.
	into    func(*figures, []byte) error
	mayFail bool // its figures say whether it did
}

const (
	chartScenario = "hidden-rate"
	chartLimit    = 50 // that scenario's requests a second
	sweepCases    = 1000
)

var sections = []section{
	{name: "polite", rounds: 1, commands: []command{test("TestArena", intoResults, "-contender", "^polite")}},
	{name: "peers", rounds: 1, onRequest: true, together: true, commands: []command{
		test("TestArena", intoResults, "-contender", "^aws-adaptive$"),
		test("TestArena", intoResults, "-contender", "^aws-adaptive-noquota$"),
		test("TestArena", intoResults, "-contender", "^(failsafe|gofri|retryablehttp|stack)"),
	}},
	{name: "chart", rounds: 1, commands: []command{
		test("TestTimeline", intoTimelines, "-timeline", chartScenario, "-contender", "^("+strings.Join(chartOrder, "|")+")$"),
	}},
	{name: "sweep", rounds: 1, together: true, commands: []command{sweepTest("TestSweep", intoSweep), sweepTest("TestNoiseSweep", intoNoise)}},
	{name: "nginx", rounds: 1, together: true, commands: nginxCommands()},
	{name: "overhead", rounds: 11, commands: []command{benchmark("bench", "Overhead|Realistic", "200ms")}},
	{name: "loopback", rounds: 15, commands: []command{benchmark("bench", "Loopback", "700ms")}},
	{name: "rate", rounds: 3, commands: []command{benchmark("bench", "Rate", "1x")}},
	{name: "scale", rounds: 5, commands: []command{benchmark("bench", "Waiters", "1x"), benchmark("bench", "BenchmarkHosts", "1x")}},
	{name: "memory", rounds: 1, commands: []command{
		benchmark("bench", "HostBytes", "1x"), benchmark("bench", "MillionHosts", "1x"),
		benchmark("fanout", "LiveHeap", "1x"), benchmark("llm", "GiBStream", "1x"),
	}},
}

func test(name string, into func(*figures, []byte) error, own ...string) command {
	return command{dir: "bench", flags: []string{"run", name, "cpu", "1", "timeout", "0"}, own: own, into: into}
}

func sweepTest(name string, into func(*figures, []byte) error) command {
	c := test(name, into, "-sweep", strconv.Itoa(sweepCases))
	c.mayFail = true
	return c
}

func benchmark(dir, pattern, benchtime string) command {
	return command{dir: dir, flags: []string{"run", "^$", "bench", pattern, "benchtime", benchtime}, into: intoBenchmarks}
}

var nginxLimits = []string{"limit_req", "limit_req-429", "limit_conn"}

func nginxCommands() (commands []command) {
	for _, limit := range nginxLimits {
		commands = append(commands, benchmark("bench", "Nginx/"+limit+"$", "1x"))
	}
	return commands
}

// args returns the command's arguments, with prefix before each flag of go test itself.
func (c command) args(prefix string) (args []string) {
	for i := 0; i < len(c.flags); i += 2 {
		args = append(args, prefix+c.flags[i], c.flags[i+1])
	}
	return append(args, c.own...)
}

var plainWord = regexp.MustCompile(`^[\w/-]+$`)

// String returns the command as one would type it at the repository's root.
func (c command) String() string {
	words := []string{"go test -C", c.dir}
	for _, arg := range c.args("-") {
		if !plainWord.MatchString(arg) {
			arg = "'" + arg + "'"
		}
		words = append(words, arg)
	}
	return strings.Join(words, " ")
}
