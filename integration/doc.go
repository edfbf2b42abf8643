// Package integration is the root of the module for examples and tests that need more than the root
// module has: servers, a browser, or other people's libraries. Nobody imports it, so what it requires
// reaches no user's module graph.
package integration
