package chart

import (
	"testing"
)

func TestUnitFormat_ThreeSignificantDigits(t *testing.T) {
	for _, c := range []struct {
		unit     Unit
		value    float64
		expected string
	}{
		{PerSecond, 0, "0"}, {PerSecond, 0.016666, "0.0167/s"}, {PerSecond, 17, "17/s"}, {PerSecond, 999.6, "1k/s"},
		{PerSecond, 1234, "1.23k/s"}, {PerSecond, 4e7, "40M/s"}, {PerSecond, 1e15, "1000T/s"},
		{Seconds, 250e-9, "250 ns"}, {Seconds, 1e-6, "1 µs"}, {Seconds, 0.0009999, "1 ms"}, {Seconds, 2.5, "2.5 s"},
	} {
		if actual := c.unit.Format(c.value); actual != c.expected {
			t.Errorf("Format(%v) = %q, expected %q", c.value, actual, c.expected)
		}
	}
}
