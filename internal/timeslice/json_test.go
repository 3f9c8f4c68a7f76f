package timeslice_test

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/internal/timeslice"
)

// slowValue takes 10 µs of virtual time to encode, and records the longest time in which the encoder did not sleep.
type slowValue struct {
	sliceStart, lastEnd time.Time
	longestSlice        time.Duration
}

func (v *slowValue) MarshalText() ([]byte, error) {
	if time.Now().After(v.lastEnd) {
		v.sliceStart = time.Now()
	}
	time.Sleep(10 * time.Microsecond)
	v.lastEnd = time.Now()
	v.longestSlice = max(v.longestSlice, time.Since(v.sliceStart))
	return bytes.Repeat([]byte("x"), 200), nil
}

func TestWriteJSON_YieldsWithinOneValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		value := &slowValue{}
		if err := new(timeslice.Start()).WriteJSON(new(bytes.Buffer), slices.Repeat([]*slowValue{value}, 1000)); err != nil {
			t.Fatal(err)
		}
		if value.longestSlice > time.Millisecond {
			t.Errorf("longest slice = %s of 10 ms of work, expected at most 1 ms", value.longestSlice)
		}
	})
}

func TestWriteJSON_EqualsMarshal(t *testing.T) {
	type row struct {
		Text    string         `json:"text"`
		ID      uint64         `json:"id,string"`
		Count   int            `json:"count,omitempty"`
		Labels  map[string]int `json:"labels"`
		List    []int          `json:"list"`
		Timeout time.Duration  `json:"timeout"`
	}
	rows := slices.Repeat([]row{{Text: "<a>\xff\u2028", ID: math.MaxUint64, Timeout: time.Second}, {Labels: map[string]int{"b": 1, "a": 2}}}, 500)
	expected, err := json.Marshal(rows)
	if err != nil {
		t.Fatal(err)
	}
	var actual bytes.Buffer
	if err := new(timeslice.Start()).WriteJSON(&actual, rows); err != nil || !bytes.Equal(actual.Bytes(), expected) {
		t.Errorf("wrote %.200q with error %v, expected %.200q", actual.Bytes(), err, expected)
	}
}
