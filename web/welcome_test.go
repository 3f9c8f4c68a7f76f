package web

import (
	"testing"

	"github.com/weir-limiter/weir/server/model"
)

func TestResolveCheckURL(t *testing.T) {
	for _, c := range []struct{ checkURL, workerAddress, consoleHost, expected string }{
		{"http://10.0.0.5:8081", "10.0.0.5", "weir.example", "http://10.0.0.5:8081"},
		{"http://[::]:8081", "172.18.0.4:51234", "127.0.0.1:8080", "http://127.0.0.1:8081"},
		{"http://0.0.0.0:9000", "10.0.0.5:51234", "weir.example", "http://10.0.0.5:9000"},
		{"https://[::]:8081", "127.0.0.1", "weir.example:8080", "https://weir.example:8081"},
	} {
		if actual := resolveCheckURL(model.Worker{CheckURL: c.checkURL, Address: c.workerAddress}, c.consoleHost); actual != c.expected {
			t.Errorf("resolveCheckURL(%+v) = %s, expected %s", c, actual, c.expected)
		}
	}
}
