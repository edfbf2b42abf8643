package mqdebug_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/mq/mq"
	"github.com/mq/mq/mqdebug"
)

func ExampleHandler() {
	m := mq.NewMQ()
	defer m.Close()
	if _, err := m.Subscribe("orders.*.paid", func(int) {}, mq.WithName("warehouse")); err != nil {
		log.Print(err)
	}

	mux := http.NewServeMux() // a program would serve it on loopback, or behind its login
	mux.Handle("/debug/mq", mqdebug.Handler(m))

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/debug/mq?json=takers&topic=orders.eu.paid", nil))
	fmt.Print(w.Body)
	// Output: {"count":1,"takers":[{"subscription":"warehouse","patterns":["orders.*.paid"],"type":"int","filtered":false}]}
}
