// Package simulation tests the bus through its public API, with random scenarios.
//
// A seed draws a scenario. A driver plays it on a real bus and writes down a history. A checker,
// which never sees the bus, holds that history against a model of what the bus promises.
//
//	go test ./internal/simulation                        # a few hundred seeds
//	go test ./internal/simulation -seeds 100000          # more
//	go test ./internal/simulation -seed 42 -count 1000   # one
//
// A seed fixes the scenario but not the scheduler, so a failure may need many runs to show again.
package simulation
