package main

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/template"
)

const templatePath = "benchmarks.md.tmpl"

// A page is every section's figures together. The template calls its exported methods.
type page struct {
	figures
	sections map[string]figures
	targets  map[string]bounds
}

func loadPage() (*page, error) {
	p := &page{figures: figures{Benchmarks: benchmarks{}}, sections: map[string]figures{}}
	for _, s := range sections {
		var f figures
		if err := readJSON(figuresPath(s.name), &f); err != nil {
			return nil, fmt.Errorf("measure it with -only %s: %w", s.name, err)
		}
		p.sections[s.name] = f
		p.Results, p.Timelines = append(p.Results, f.Results...), append(p.Timelines, f.Timelines...)
		maps.Copy(p.Benchmarks, f.Benchmarks)
	}
	p.Sweep, p.Noise = p.sections["sweep"].Sweep, p.sections["sweep"].Noise
	return p, readJSON(root+"/bench/targets.json", &p.targets)
}

func (p *page) write(path string) error {
	t, err := template.New(templatePath).Option("missingkey=error").Funcs(template.FuncMap{
		"list":    func(words ...string) []string { return words },
		"sub":     func(a, b float64) float64 { return a - b },
		"fixed":   fixed,
		"atLeast": func(bound, x float64) string { return verdict(x >= bound) },
		"atMost":  func(bound, x float64) string { return verdict(x <= bound) },
		"under":   func(bound, x float64) string { return verdict(x < bound) },
		"verdict": verdict,
	}).ParseFiles(templatePath)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	if err := t.Execute(&text, p); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o644)
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}

// fixed prints x to so many decimal places, with commas between the thousands.
func fixed(places int, x float64) string {
	s := strconv.FormatFloat(x, 'f', places, 64)
	whole, _, _ := strings.Cut(s, ".")
	for i := len(whole) - 3; i > strings.Count(whole, "-"); i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// Machines names the machine, or each one with its sections if there were several.
func (p *page) Machines() string {
	on := map[string][]string{}
	for _, s := range sections {
		machine := p.sections[s.name].Machine
		on[machine] = append(on[machine], s.name)
	}
	machines := slices.Sorted(maps.Keys(on))
	if len(machines) > 1 {
		for i, m := range machines {
			machines[i] += " (" + strings.Join(on[m], ", ") + ")"
		}
	}
	return strings.Join(machines, "; ")
}

// How returns a code block of the commands that measured the named sections.
func (p *page) How(names ...string) (string, error) {
	var lines []string
	for _, name := range names {
		f, ok := p.sections[name]
		if !ok {
			return "", fmt.Errorf("there is no section %s", name)
		}
		note := "-only " + name
		if f.Rounds > 1 {
			note += fmt.Sprintf(": the median of %d rounds", f.Rounds)
		}
		lines = append(append(lines, "# "+note), f.Commands...)
	}
	return "```sh\n" + strings.Join(lines, "\n") + "\n```", nil
}
