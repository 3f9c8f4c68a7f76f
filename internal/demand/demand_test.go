package demand

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weir-limiter/weir/rule"
)

// fleet runs trackers and a server on virtual time, with every stored form encoded and decoded.
type fleet struct {
	t             *testing.T
	rule          *rule.Rule
	trackers      []Tracker
	open, summary string
}

func newFleet(t *testing.T, workerCount int, window rule.Window) *fleet {
	measured := rule.Rule{ID: "plan", Scope: rule.ScopeTenant, Limit: 10, Window: window}.WithDefaults()
	return &fleet{t: t, rule: &measured, trackers: make([]Tracker, workerCount)}
}

func (f *fleet) decode() (OpenWindows, *Summary) {
	windows, windowsErr := DecodeOpenWindows(f.open)
	summary, summaryErr := DecodeSummary(f.summary)
	if windowsErr != nil || summaryErr != nil {
		f.t.Fatalf("decoding errors = %v, %v, expected none", windowsErr, summaryErr)
	}
	return windows, summary
}

func (f *fleet) report(now int64) {
	windows, summary := f.decode()
	for i := range f.trackers {
		for _, delta := range f.trackers[i].TakeDeltas(now, false) {
			windows.Add(&delta, now)
		}
	}
	for _, window := range windows.TakeCompleted(now) {
		summary.AddWindow(window)
	}
	f.open = windows.Encode()
	f.summary = summary.Encode()
}

func (f *fleet) summarize() *Summary {
	windows, summary := f.decode()
	for _, window := range windows {
		summary.AddWindow(window)
	}
	return summary
}

func TestSummary_ZipfTrafficIsWithinTenPercentOfReplay(t *testing.T) {
	const subjectCount, seconds, checksPerSecond = 100_000, 40, 25_000
	for _, window := range []rule.Window{"1s", "10s", "1h"} {
		t.Run(string(window), func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			counters := make([]uint64, subjectCount)
			for i := range counters {
				counters[i] = random.Uint64()
			}
			zipf := rand.NewZipf(random, 1.1, 1, subjectCount-1)
			f := newFleet(t, 3, window)
			totals := map[[2]int64]int64{}
			for second := range int64(seconds) {
				for range checksPerSecond {
					subject := zipf.Uint64()
					totals[[2]int64{int64(subject), findWindowEnd(f.rule, second)}]++
					f.trackers[random.IntN(3)].Add(f.rule, second, Entry{Counter: counters[subject], Cost: 1, Requests: 1})
				}
				if window == "1s" || second%10 == 9 {
					f.report(second + 1)
				}
			}
			f.report(3600)
			f.report(7200)
			compareWithReplay(t, f.summarize(), totals)
		})
	}
}

// compareWithReplay takes the exact cost of each subject and window.
func compareWithReplay(t *testing.T, summary *Summary, totals map[[2]int64]int64) {
	peakBySubject := map[int64]int64{}
	for key, total := range totals {
		peakBySubject[key[0]] = max(peakBySubject[key[0]], total)
	}
	exactPeaks := slices.Sorted(maps.Values(peakBySubject))
	worstError := 0.0
	compare := func(name string, actual, expected int64) {
		relativeError := math.Abs(float64(actual-expected)) / float64(max(expected, 1))
		worstError = max(worstError, relativeError)
		if relativeError > 0.1 {
			t.Errorf("%s = %d, expected within 10%% of %d", name, actual, expected)
		}
	}
	peaks := summary.ListPeaks()
	compare("subjects", peaks.CountSubjects(), int64(len(exactPeaks)))
	for _, percent := range []int{50, 90, 99, 100} {
		compare(fmt.Sprint("p", percent), peaks.FindPercentile(float64(percent)), exactPeaks[(len(exactPeaks)*percent+99)/100-1])
	}
	for _, limit := range []int64{2, 5, 20, 100, 1000} {
		var refusedCount int64
		for _, total := range totals {
			refusedCount += max(total-limit, 0)
		}
		fittingCount, _ := slices.BinarySearch(exactPeaks, limit+1)
		compare(fmt.Sprint("requests over ", limit), summary.CountRefusals(limit), refusedCount)
		compare(fmt.Sprint("subjects over ", limit), peaks.SelectAbove(limit).CountSubjects(), int64(len(exactPeaks)-fittingCount))
	}
	t.Logf("the largest error is %.1f%%", 100*worstError)
}

func TestSummary_FewSubjectsAreExact(t *testing.T) {
	f := newFleet(t, 2, "1m")
	f.trackers[0].Add(f.rule, 0, Entry{Counter: 1, Cost: 12, Requests: 4})
	f.trackers[1].Add(f.rule, 0, Entry{Counter: 1, Cost: 9, Requests: 3})
	f.trackers[1].Add(f.rule, 0, Entry{Counter: 2, Cost: 50, Requests: 50, HasOwnLimit: true})
	f.report(60)
	f.trackers[0].Add(f.rule, 60, Entry{Counter: 1, Cost: 10, Requests: 10})
	f.report(100)
	summary := f.summarize()
	peaks := summary.ListPeaks()
	actual := fmt.Sprint(summary.IsSampled(), peaks.CountSubjects(), peaks.FindPercentile(50), peaks.SelectAbove(10).CountSubjects(), summary.CountRefusals(10))
	if expected := "false 2 21 1 4"; actual != expected {
		t.Errorf("sampled, subjects, median, refused subjects, refused requests = %s, expected %s", actual, expected)
	}
}

func TestTracker_NewSubjectsUseBoundedSpace(t *testing.T) {
	const subjectCount = 2 * maxTrackedCounters
	f := newFleet(t, 1, "1d")
	random := rand.New(rand.NewPCG(3, 4))
	for i := range subjectCount {
		f.trackers[0].Add(f.rule, 0, Entry{Counter: random.Uint64(), Cost: 1, Requests: 1})
		if (i+1)%(subjectCount/16) == 0 {
			f.report(int64(i / 1000))
		}
	}
	if actual := f.trackers[0].windows["plan"].counters.Len(); actual > maxTrackedCounters || len(f.open) > 500_000 {
		t.Errorf("counters = %d and stored bytes = %d, expected at most %d and 500,000", actual, len(f.open), maxTrackedCounters)
	}
	if actual := f.summarize().ListPeaks().CountSubjects(); math.Abs(float64(actual)/subjectCount-1) > 0.1 {
		t.Errorf("subjects = %d, expected within 10%% of %d", actual, subjectCount)
	}
}

func FuzzDecode(f *testing.F) {
	windows := OpenWindows{}
	windows.Add(&Delta{End: 60, Entries: []Entry{{Counter: 1, Cost: 2, Requests: 2, Name: "acme"}}}, 1)
	var summary Summary
	summary.AddWindow(windows[60])
	f.Add(windows.Encode())
	f.Add(summary.Encode())
	f.Fuzz(func(t *testing.T, text string) {
		windows, _ := DecodeOpenWindows(text)
		summary, _ := DecodeSummary(text)
		for _, window := range windows {
			summary.AddWindow(window)
		}
		if _, err := DecodeSummary(summary.Encode()); err != nil {
			t.Errorf("decoding an encoded summary: error = %v, expected none", err)
		}
	})
}
