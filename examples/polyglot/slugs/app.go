// Package app names a text for a URL: its first words, then its checksum.
package app

import (
	"fmt"
	"strings"

	wit "github.com/bytecodealliance/wit-bindgen/wit_types"

	host "wit_component/cotillion_lifecycle_types"
	checksum "wit_component/example_polyglot_checksum"
)

const (
	maxWords      = 4
	maxWordLength = 20
)

// Call answers the operation "slug".
func Call(operation string, text []byte) wit.Result[[]byte, string] {
	if operation != "slug" {
		return wit.Err[[]byte]("there is no operation " + operation + "; this component has: slug")
	}
	var slug []byte
	for _, word := range firstWords(string(text)) {
		slug = fmt.Appendf(slug, "%.*s-", maxWordLength, word)
	}
	return wit.Ok[[]byte, string](fmt.Appendf(slug, "%08x", checksum.Crc32(text)))
}

func firstWords(text string) []string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	return words[:min(len(words), maxWords)]
}

// Start has nothing to acquire.
func Start(*host.Components, *host.Context) wit.Result[wit.Option[string], string] {
	return wit.Ok[wit.Option[string], string](wit.None[string]())
}

// Stop has nothing to release.
func Stop() wit.Result[wit.Unit, string] {
	return wit.Ok[wit.Unit, string](wit.Unit{})
}

// Abortable tells the host whether it may cut Start short.
func Abortable() bool {
	return false
}
