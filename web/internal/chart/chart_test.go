package chart

import (
	"strings"
	"testing"
	"time"
)

var noon = time.Date(2030, 5, 1, 12, 0, 0, 0, time.UTC)

func TestComputeLayout_StacksSeriesOnRoundAxis(t *testing.T) {
	p := Chart{Start: noon, Step: time.Minute, Series: []Series{
		{Values: []float64{10, 20}}, {Values: []float64{0, 0}}, {Values: []float64{10, 17}},
	}}.computeLayout()
	if top := p.yTicks[len(p.yTicks)-1]; top != (tick{"0.00%", "40/s"}) {
		t.Errorf("the top of the axis is %v, expected 40/s", top)
	}
	if len(p.bands) != 2 {
		t.Fatalf("%d bands, expected the two that have traffic", len(p.bands))
	}
	if expected := "M0,500 1000,75 1000,500 0,750Z"; p.bands[1].area != expected {
		t.Errorf("the upper band is %q, expected %q", p.bands[1].area, expected)
	}
}

func TestComputeLayout_LogLinesHaveGaps(t *testing.T) {
	p := Chart{Unit: Seconds, LogLines: true, Step: time.Second, Series: []Series{{Values: []float64{2e-6, 0, 5e-3}}}}.computeLayout()
	if len(p.yTicks) != 5 || p.yTicks[0].label != "1 µs" || p.yTicks[4].label != "10 ms" {
		t.Errorf("the axis is %v, expected 1 µs to 10 ms", p.yTicks)
	}
	if expected := "M0,925 0,925M1000,75 1000,75"; p.bands[0].outline != expected {
		t.Errorf("the line is %q, expected %q", p.bands[0].outline, expected)
	}
}

func TestComputeLayout_OmitsDistantThreshold(t *testing.T) {
	c := Chart{Step: time.Second, Series: []Series{{Values: []float64{30, 30}}}, Threshold: Threshold{"capacity", 100}}
	if actual := c.computeLayout().threshold; actual != "0.00%" {
		t.Errorf("the threshold is at %q, expected the top", actual)
	}
	c.Threshold.Value = 50_000
	if actual := c.computeLayout().threshold; actual != "" {
		t.Errorf("distant threshold position = %q, expected none", actual)
	}
}

func TestPlaceMarkers_OnePerPoint(t *testing.T) {
	c := Chart{Start: noon, Step: time.Minute, Series: []Series{{Values: make([]float64, 5)}}, Markers: []Marker{
		{noon.Add(time.Hour), "just now"}, {noon.Add(70 * time.Second), "second"}, {noon.Add(time.Minute), "first"},
		{noon.Add(-time.Second), "too old"},
	}}
	actual := c.placeMarkers()
	if len(actual) != 2 || actual[0] != (markerTick{tick{"100.00%", "just now"}, 4}) || actual[1] != (markerTick{tick{"25.00%", "second"}, 1}) {
		t.Errorf("markers = %v, expected points 4 (just now) and 1 (second)", actual)
	}
}

func TestFigure_EscapesMarkup(t *testing.T) {
	const markup = `"><script>`
	var svg strings.Builder
	err := Figure(Chart{
		ID: "c", Title: markup, Start: noon, Step: time.Second, Threshold: Threshold{markup, 1},
		Series: []Series{{Name: markup, Summary: markup, Values: []float64{1, 2}}}, Markers: []Marker{{noon, markup}},
	}).Render(t.Context(), &svg)
	if err != nil || strings.Contains(svg.String(), "<script") || !strings.Contains(svg.String(), "&lt;script") {
		t.Errorf("Render error = %v, expected escaped markup in\n%s", err, svg.String())
	}
}
