// Package app has a function for each function that wit/world.wit exports.
package app

import (
	"fmt"
	"strconv"

	wit "github.com/bytecodealliance/wit-bindgen/wit_types"

	host "wit_component/cotillion_lifecycle_types"
)

var total int64

// Start acquires what the component needs.
func Start(components *host.Components, context *host.Context) wit.Result[wit.Option[string], string] {
	from, err := strconv.ParseInt(context.Config("from").SomeOr("0"), 10, 64)
	if err != nil {
		return wit.Err[wit.Option[string]]("config.from is not an integer")
	}
	total = from
	fmt.Println("counting from", total)
	return wit.Ok[wit.Option[string], string](wit.None[string]())
}

// Call answers a later component's handle.
func Call(operation string, payload []byte) wit.Result[[]byte, string] {
	if operation != "add" {
		return wit.Err[[]byte]("there is no operation " + operation + "; this component has: add")
	}
	amount, err := strconv.ParseInt(string(payload), 10, 64)
	if err != nil {
		return wit.Err[[]byte]("the payload is not an integer")
	}
	sum := total + amount
	if (sum < total) != (amount < 0) {
		return wit.Err[[]byte]("the total would overflow")
	}
	total = sum
	return wit.Ok[[]byte, string](strconv.AppendInt(nil, total, 10))
}

// Stop releases what Start acquired.
func Stop() wit.Result[wit.Unit, string] {
	fmt.Println("counted to", total)
	return wit.Ok[wit.Unit, string](wit.Unit{})
}

// Abortable tells the host whether it may cut Start short.
func Abortable() bool {
	return false
}
