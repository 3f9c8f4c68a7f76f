package server

import (
	"slices"
	"testing"
	"time"
)

func TestDisconnectBackoff_DoublesDelay(t *testing.T) {
	backoff := disconnectBackoff{outageStart: time.Now()}
	var seconds []int
	for second := range 300 {
		if backoff.tryDisconnect(backoff.outageStart.Add(time.Duration(second) * time.Second)) {
			seconds = append(seconds, second)
		}
	}
	if expected := []int{15, 30, 60, 120, 240}; !slices.Equal(seconds, expected) {
		t.Errorf("disconnected at %v seconds, expected %v", seconds, expected)
	}
}
