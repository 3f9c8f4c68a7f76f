package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// table compares its rows with the first.
type table struct {
	id, title string
	rounds    int
	columns   []column
	rows      []row
}

type row struct {
	name    string
	measure func(*harness) (result, error)
}

// result is one round of one row. Times are in microseconds.
type result struct {
	PerSecond, CPU float64
	Refused        float64 // percent
	P50, P99, Max  float64
	Allocations    float64
	// KeyCount is the number of keys stored. The other three are bytes per key.
	KeyCount, HeapBytes, ResidentBytes, RedisBytes float64
	// FloodAdmitted counts the admissions of the final flood before its first refusal. It is zero without limits.
	FloodAdmitted float64
	// Degraded counts the decisions made by a failure mode. It is nil unless the target is a Weir worker.
	Degraded *float64
}

type column struct {
	title, format string
	value         func(result) float64
	// isRatio divides the value by that of the first row.
	isRatio bool
	// isTotal sums the rounds, for events that a median would hide.
	isTotal bool
}

func getPerSecond(r result) float64 { return r.PerSecond }
func getP99(r result) float64       { return r.P99 }

func getDegraded(r result) float64 {
	if r.Degraded == nil {
		return math.NaN()
	}
	return *r.Degraded
}

func newIntegerColumn(title string, value func(result) float64) column {
	return column{title: title, format: "%.0f", value: value}
}

func newRatioColumn(title string, value func(result) float64) column {
	return column{title: title, format: "%.2f", value: value, isRatio: true}
}

var (
	degradedColumn   = column{title: "Degraded", format: "%.0f", value: getDegraded, isTotal: true}
	refusedColumn    = column{title: "Refused", format: "%.1f%%", value: func(r result) float64 { return r.Refused }}
	floodColumn      = newIntegerColumn("Flood stopped after", func(r result) float64 { return cmp.Or(r.FloodAdmitted, math.NaN()) })
	keyCountColumn   = newIntegerColumn("Keys held", func(r result) float64 { return r.KeyCount })
	heapColumn       = column{title: "Heap bytes a key", format: "%.1f", value: func(r result) float64 { return r.HeapBytes }}
	p50Column        = newIntegerColumn("p50 µs", func(r result) float64 { return r.P50 })
	maxLatencyColumn = newIntegerColumn("Slowest µs", func(r result) float64 { return r.Max })

	// The load generator has one core too, and can be the bottleneck. The ratio by CPU is independent of it.
	throughputColumns = []column{
		newIntegerColumn("Decisions/s", getPerSecond), newRatioColumn("Ratio", getPerSecond),
		{title: "CPU µs each", format: "%.2f", value: func(r result) float64 { return r.CPU }},
		newRatioColumn("Ratio by CPU", func(r result) float64 { return 1 / r.CPU }), refusedColumn, degradedColumn, floodColumn,
	}
	latencyColumns = []column{p50Column, newIntegerColumn("p99 µs", getP99), newRatioColumn("p99 ratio", getP99), maxLatencyColumn, degradedColumn, floodColumn}
	libraryColumns = []column{
		newIntegerColumn("ns a check", func(r result) float64 { return 1e9 / r.PerSecond }), newRatioColumn("Ratio", getPerSecond),
		{title: "Allocations", format: "%.1f", value: func(r result) float64 { return r.Allocations }}, refusedColumn, floodColumn,
	}
	workerMemoryColumns = []column{
		keyCountColumn, heapColumn, newIntegerColumn("Resident bytes a key", func(r result) float64 { return r.ResidentBytes }),
		p50Column, newIntegerColumn("p99 µs", getP99), maxLatencyColumn, floodColumn,
	}
	redisMemoryColumns = []column{keyCountColumn, newIntegerColumn("Bytes a key", func(r result) float64 { return r.RedisBytes }), floodColumn}
)

func (t table) print(results [][]result) {
	fmt.Printf("\n### %s\n\n", t.title)
	fmt.Print("| ")
	for _, c := range t.columns {
		fmt.Print("| ", c.title, " ")
	}
	fmt.Print("|\n|---", strings.Repeat("|--:", len(t.columns)), "|\n")
	for i, r := range t.rows {
		fmt.Print("| ", r.name, " ")
		for _, c := range t.columns {
			value := c.aggregate(results[i])
			if c.isRatio {
				value /= c.aggregate(results[0])
			}
			if math.IsNaN(value) {
				fmt.Print("| – ")
			} else {
				fmt.Printf("| "+c.format+" ", value)
			}
		}
		fmt.Println("|")
	}
}

// aggregate returns the median or the total of the rounds, or NaN if every round failed.
func (c column) aggregate(rounds []result) float64 {
	if len(rounds) == 0 {
		return math.NaN()
	}
	var values []float64
	var total float64
	for _, r := range rounds {
		values = append(values, c.value(r))
		total += c.value(r)
	}
	if c.isTotal {
		return total
	}
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}
