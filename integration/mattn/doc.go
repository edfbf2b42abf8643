// Package mattn tests the SQL driver in a program that links mattn/go-sqlite3, a second SQLite library.
package mattn
