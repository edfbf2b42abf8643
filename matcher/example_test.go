package matcher_test

import (
	"fmt"
	"slices"

	"github.com/mq/mq/matcher"
)

func Example() {
	routes := matcher.New[string]()
	routes.Add("orders.*.paid", "shipping")
	routes.Add("orders.#", "audit")
	routes.Add("#.paid", "audit")

	teams := routes.Match("orders.eu.paid", nil)
	slices.Sort(teams)
	fmt.Println(teams)

	routes.Remove("orders.*.paid", "shipping")
	fmt.Println(routes.Match("orders.eu.paid", teams[:0]))
	// Output:
	// [audit shipping]
	// [audit]
}

func ExampleSyntax() {
	routes := matcher.New[string](matcher.Syntax{Delimiter: "/", One: "+", Some: "#"})
	routes.Add("home/+/temperature", "thermostat")

	fmt.Println(routes.Match("home/kitchen/temperature", nil))
	// Output: [thermostat]
}

func ExampleSyntax_IsLiteral() {
	for _, room := range []string{"lobby", "#", "lobby.*"} {
		fmt.Println(room, matcher.Syntax{}.IsLiteral(room))
	}
	// Output:
	// lobby true
	// # false
	// lobby.* false
}
