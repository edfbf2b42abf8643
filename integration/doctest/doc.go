// Package doctest tests the manual: in the Markdown files of the root, docs and examples, every Go
// block must compile against this checkout, and every relative link must resolve.
//
// A block holds declarations or statements, after any imports of its own. Statements become the body
// of a function that returns an error. Declarations are visible to the whole page. Unused variables
// and imports are allowed.
//
// What the blocks of docs/name.md use without declaring it, imports included, comes from
// testdata/name.go.
package doctest
