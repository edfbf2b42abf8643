package config

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	unknown   = "blockqueue has no such key"
	noBuffer  = "a publish is stored before its reply, so there is no buffer"
	notTuning = "the driver chooses this itself"
)

// A draft is a Config whose file is still being read.
type draft struct {
	Config
	given    []string // the keys that have a value
	driver   string
	dbName   string
	postgres url.Values
}

// A setter applies the value of a key.
type setter func(key, text string) error

// keys has every key of blockqueue, by section.
func (d *draft) keys() map[string]map[string]setter {
	return map[string]map[string]setter{
		"http": {
			"port":     parsed(parsePort, func(port string) { d.Listen = "127.0.0.1:" + port }),
			"shutdown": parsed(parseDuration, func(grace time.Duration) { d.Shutdown = grace }),
			"driver":   parsed(parseDriver, func(name string) { d.driver = name }),
		},
		"logging": {
			"level":  parsed(parseLevel, func(level slog.Level) { d.LogLevel = level }),
			"type":   parsed(oneOf(map[string]bool{"text": false, "json": true}), func(json bool) { d.LogJSON = json }),
			"stderr": parsed(parseBool, func(stderr bool) { d.LogStdout = !stderr }),
		},
		"sqlite": {
			"db_name":      func(_, path string) error { d.dbName = path; return nil },
			"busy_timeout": d.ignored(notTuning),
			"cache_size":   d.ignored(notTuning),
			"mmap_size":    d.ignored(notTuning),
		},
		"pgsql": {
			"host":           d.postgresParameter("host"),
			"port":           parsed(parsePort, func(port string) { d.postgres.Set("port", port) }),
			"username":       d.postgresParameter("user"),
			"password":       d.postgresParameter("password"),
			"name":           d.postgresParameter("dbname"),
			"timezone":       d.postgresParameter("timezone"),
			"max_open_conns": d.ignored(notTuning),
			"max_idle_conns": d.ignored(notTuning),
		},
		"turso": {"url": d.ignored("Turso is not supported")},
		"write_buffer": {
			"batch_size":     d.ignored(noBuffer),
			"flush_interval": d.ignored(noBuffer),
			"buffer_size":    d.ignored(noBuffer),
		},
		"metric": {"enable": parsed(parseBool, func(enable bool) { d.Metrics = enable })},
	}
}

// ignore names a key as not honoured, for the first reason that it is given.
func (d *draft) ignore(key, why string) {
	if !slices.ContainsFunc(d.Ignored, func(i Ignored) bool { return i.Key == key }) {
		d.Ignored = append(d.Ignored, Ignored{key, why})
	}
}

func (d *draft) ignored(why string) setter {
	return func(key, _ string) error { d.ignore(key, why); return nil }
}

func (d *draft) postgresParameter(name string) setter {
	return func(_, text string) error { d.postgres.Set(name, text); return nil }
}

// chooseDatabase sets the URL, and names the keys of the database that is not chosen.
func (d *draft) chooseDatabase() error {
	unused := "pgsql."
	switch {
	case d.driver == "pgsql" && len(d.postgres) == 0:
		return errors.New("http.driver is pgsql, but no pgsql section says which database to use")
	case d.driver == "pgsql":
		unused = "sqlite."
		d.URL = "postgres:///?" + strings.ReplaceAll(d.postgres.Encode(), "+", "%20")
	case d.dbName != "":
		d.URL = "sqlite:" + strings.NewReplacer("%", "%25", "?", "%3F").Replace(d.dbName)
	}
	for _, key := range d.given {
		if strings.HasPrefix(key, unused) {
			d.ignore(key, "http.driver is "+d.driver)
		}
	}
	return nil
}

func parsed[T any](parse func(string) (T, error), set func(T)) setter {
	return func(_, text string) error {
		value, err := parse(strings.TrimSpace(text))
		if err == nil {
			set(value)
		}
		return err
	}
}

func oneOf[T any](choices map[string]T) func(string) (T, error) {
	return func(text string) (value T, err error) {
		value, ok := choices[strings.ToLower(text)]
		if !ok {
			err = fmt.Errorf("%q is not one of %s", text, strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
		}
		return value, err
	}
}

var (
	parseBool  = oneOf(map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false})
	parseLevel = oneOf(map[string]slog.Level{
		"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "warning": slog.LevelWarn, "error": slog.LevelError,
	})
)

func parseDriver(text string) (string, error) {
	if strings.EqualFold(text, "turso") {
		return "", errors.New("turso is not supported; use sqlite or pgsql")
	}
	return oneOf(map[string]string{"sqlite": "sqlite", "pgsql": "pgsql"})(text)
}

func parsePort(text string) (string, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return "", fmt.Errorf("%q is not a port from 0 to 65535", text)
	}
	return strconv.FormatUint(port, 10), nil
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a duration with its unit, such as 30s", text)
	}
	return d, nil
}
