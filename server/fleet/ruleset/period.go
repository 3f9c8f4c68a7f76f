package ruleset

import (
	"sync"
	"time"

	"github.com/weir-limiter/weir/rule"
)

// Period is one window of a fixed-window rule: the interval [Start, End) in Unix seconds.
type Period struct{ Start, End int64 }

// FindPeriod returns the window of r that contains at. It is zero if r is nil or has another algorithm.
// anchorDay is the day on which a billing month starts.
func FindPeriod(r *rule.Rule, at time.Time, anchorDay int) Period {
	if r == nil || r.Algorithm != rule.FixedWindow {
		return Period{}
	}
	if r.Window.IsCalendar() {
		start, end := r.Window.FindPeriod(at.In(loadLocation(r.Timezone)), anchorDay)
		return Period{start.Unix(), end.Unix()}
	}
	lengthMillis := max(r.Window.Length().Milliseconds(), 1)
	startMillis := at.UnixMilli() - at.UnixMilli()%lengthMillis
	return Period{startMillis / 1000, (startMillis + lengthMillis) / 1000}
}

// locationCache maps a time zone name to its *time.Location, because time.LoadLocation reads a file.
var locationCache sync.Map

func loadLocation(name string) *time.Location {
	if cached, exists := locationCache.Load(name); exists {
		return cached.(*time.Location)
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		return time.UTC
	}
	locationCache.Store(name, location)
	return location
}
