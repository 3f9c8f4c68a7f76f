package pace_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/weir-limiter/weir/limiter/pace"
)

func ExampleTransport() {
	busy := true
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if busy {
			busy = false
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer api.Close()

	client := &http.Client{Transport: &pace.Transport{}}
	response, err := client.Get(api.URL)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	fmt.Println(response.Status)
	// Output: 200 OK
}
