// This program uses every part of the library but gRPC, as one in another module would.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/weir-limiter/weir/limiter"
	_ "github.com/weir-limiter/weir/limiter/client"
	"github.com/weir-limiter/weir/limiter/httplimit"
	_ "github.com/weir-limiter/weir/limiter/pace"
	_ "github.com/weir-limiter/weir/limiter/redisstore"
	_ "github.com/weir-limiter/weir/push"
	"github.com/weir-limiter/weir/rule/rulefile"
)

func main() {
	rules, err := rulefile.Parse("rules.yaml", []byte("rules: [{id: one, scope: ip, limit: 1, window: 1h}]"))
	if err != nil {
		log.Fatal(err)
	}
	l := limiter.New(limiter.Config{})
	defer l.Close(context.Background())
	if err := l.SetRules(rules...); err != nil {
		log.Fatal(err)
	}
	handler := httplimit.Middleware(l, httplimit.Options{})(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for range 2 {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(reply.Code)
	}
}
