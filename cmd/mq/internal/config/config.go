// Package config reads blockqueue's config.yaml.
package config

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

const maxSize = 1 << 20

// Config is how to run the service.
type Config struct {
	Listen   string
	URL      string
	Shutdown time.Duration // for the requests under way
	Metrics  bool

	LogLevel  slog.Level
	LogJSON   bool
	LogStdout bool

	// Ignored names each key of the file that has no effect.
	Ignored []Ignored
}

// Ignored is a key that is not honoured, and why.
type Ignored struct{ Key, Why string }

// Default returns what holds without a file.
func Default() Config {
	return Config{Listen: "127.0.0.1:8080", URL: "sqlite:mq.db", Shutdown: 30 * time.Second}
}

// Load reads a file.
func Load(path string) (Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return Config{}, err
	}
	defer file.Close()
	c, err := Parse(file)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// Parse reads a file's contents.
func Parse(r io.Reader) (Config, error) {
	sections, err := readSections(r)
	if err != nil {
		return Config{}, err
	}
	d := draft{Config: Default(), driver: "sqlite", postgres: make(map[string][]string)}
	d.LogStdout = true // as in blockqueue, unless logging.stderr says otherwise
	keys := d.keys()
	for _, name := range slices.Sorted(maps.Keys(sections)) {
		if keys[name] == nil {
			d.ignore(name, unknown)
		} else if err := d.readSection(name, sections[name], keys[name]); err != nil {
			return Config{}, err
		}
	}
	if err := d.chooseDatabase(); err != nil {
		return Config{}, err
	}
	slices.SortFunc(d.Ignored, func(a, b Ignored) int { return strings.Compare(a.Key, b.Key) })
	return d.Config, nil
}

func readSections(r io.Reader) (sections map[string]yaml.Node, err error) {
	limited := &io.LimitedReader{R: r, N: maxSize + 1}
	for decoder := yaml.NewDecoder(limited); ; {
		var document map[string]yaml.Node
		switch err := decoder.Decode(&document); {
		case limited.N == 0:
			return nil, fmt.Errorf("the file is over the limit of %d bytes", maxSize)
		case errors.Is(err, io.EOF):
			return sections, nil
		case err != nil:
			return nil, fmt.Errorf("expected sections such as \"http:\", in UTF-8 and indented with spaces: %w", err)
		case len(document) > 0 && sections != nil:
			return nil, errors.New(`the file has several documents; remove the "---" between them`)
		case len(document) > 0:
			sections = document
		}
	}
}

func (d *draft) readSection(section string, node yaml.Node, keys map[string]setter) error {
	if node.Kind == yaml.ScalarNode && node.Tag != "!!null" || node.Kind == yaml.SequenceNode {
		return fmt.Errorf("line %d: %s: expected indented keys, each followed by a colon and a space", node.Line, section)
	}
	var values map[string]yaml.Node
	if err := node.Decode(&values); err != nil {
		return fmt.Errorf("%s: %w", section, err)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		key, value := section+"."+name, values[name]
		var text string // of a scalar of any type, so that 8080 and "8080" are alike
		var err error
		switch set := keys[name]; {
		case set == nil:
			d.ignore(key, unknown)
		case value.Decode(&text) != nil:
			err = errors.New("expected a single value")
		case text != "":
			d.given = append(d.given, key)
			err = set(key, text)
		}
		if err != nil {
			return fmt.Errorf("line %d: %s: %w", value.Line, key, err)
		}
	}
	return nil
}
