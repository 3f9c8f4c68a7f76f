package rule

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestParseWindow_ValidSpellings(t *testing.T) {
	for text, expected := range map[string]Window{
		"60s": "1m", "1 minute": "1m", "minute": "1m", " 90 Seconds ": "90s", "1h30m": "90m", "1h 30m": "90m", "1.5h": "90m",
		"100ms": "100ms", "24h": "1d", "2 weeks": "14d", "Month": Month, "DAY": Day, "1\u00a0h": "1h", "366d": "366d",
	} {
		if actual, err := ParseWindow(text); actual != expected || err != nil {
			t.Errorf("ParseWindow(%q) = %q, %v, expected %q", text, actual, err, expected)
		}
	}
}

func TestParseWindow_ErrorNamesCause(t *testing.T) {
	for text, expected := range map[string]string{
		"": "not a window", "60": "not a window", "-1s": "not a window", "1M": "minutes or months", "1 month": "unknown unit",
		"1y": "unknown unit", "0s": "out of range", "367d": "out of range", strings.Repeat("9", 400) + "s": "out of range",
		"billing-month": "billing_month",
	} {
		if _, err := ParseWindow(text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("ParseWindow(%.20q): error = %v, expected %q", text, err, expected)
		}
	}
}

func FuzzParseWindow(f *testing.F) {
	for _, text := range []string{"60s", "1h 30m", "month", "0.0015s", "1M"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		w, err := ParseWindow(text)
		if err != nil {
			return
		}
		if again, err := ParseWindow(string(w)); again != w || w.Length() < MinWindow || w.Length() > MaxWindow {
			t.Errorf("ParseWindow(%q) = %q of length %v, which parses as %q, %v; expected a canonical window in range", text, w, w.Length(), again, err)
		}
	})
}

// The zones skip or repeat midnight, or shift by half an hour.
func TestPeriod_HasNoGapOrOverlap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom([]string{"UTC", "America/New_York", "America/Havana", "America/Santiago", "Asia/Beirut", "Australia/Lord_Howe"}).Draw(t, "zone")
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		w := rapid.SampledFrom([]Window{Day, Week, Month}).Draw(t, "window")
		at := time.Unix(rapid.Int64Range(1.7e9, 2e9).Draw(t, "time"), 0).In(zone)
		if _, shift := at.ZoneBounds(); !shift.IsZero() {
			at = shift.Add(time.Duration(rapid.IntRange(-200, 200).Draw(t, "minutes from a shift")) * time.Minute)
		}
		start, end := w.Period(at)
		next, _ := w.Period(end)
		_, previous := w.Period(start.Add(-time.Second))
		if at.Before(start) || !at.Before(end) || !next.Equal(end) || !previous.Equal(start) || start.Add(-time.Second).Day() == start.Day() {
			t.Fatalf("Period(%v) = %v to %v, the previous ends at %v and the next starts at %v; expected adjacent periods from midnight", at, start, end, previous, next)
		}
		if w == Week && start.Weekday() != time.Monday || w == Month && start.Day() != 1 {
			t.Fatalf("the %s starts at %v, expected a Monday or the 1st", w, start)
		}
	})
}
