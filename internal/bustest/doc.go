// Package bustest tests package mq as its users see it, through its exported names.
package bustest
