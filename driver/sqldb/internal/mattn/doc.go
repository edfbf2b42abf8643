// Package mattn tests the driver in a program that links mattn/go-sqlite3, a second SQLite library.
// It is a module of its own, so that the library stays out of users' module graphs.
package mattn
