// Package timeslice keeps background jobs from delaying checks. The Go scheduler polls the network only when a
// core is idle, or every 10 ms, so runtime.Gosched is not enough on a busy core: the job has to sleep.
package timeslice

import "time"

const (
	// initialSlice bounds the delay that a short job adds to a check at a tenth of a millisecond.
	initialSlice = 100 * time.Microsecond
	// sliceIncrement makes the number of sleeps grow with the square root of the work: about 440 in 1 s of work.
	sliceIncrement = initialSlice / 10
	// sleepDuration is the resolution of the runtime's network poller on Linux.
	sleepDuration = time.Millisecond
	// stepsPerYield makes the read of the clock cost under a nanosecond per step.
	stepsPerYield = 64
)

// Job tracks the current time slice of one background job. A nil Job never sleeps.
type Job struct {
	resumedAt time.Time
	slice     time.Duration
	stepCount uint
}

// Start begins the first time slice of a job.
func Start() Job { return Job{resumedAt: time.Now(), slice: initialSlice} }

// Yield sleeps if the current time slice has expired. Sleeps add less than 0.5 s to 1 s of work.
func (j *Job) Yield() {
	if j == nil || time.Since(j.resumedAt) < j.slice {
		return
	}
	time.Sleep(sleepDuration)
	j.resumedAt = time.Now()
	j.slice += sliceIncrement
}

// Step is [Job.Yield] for a loop whose iterations take under a microsecond.
func (j *Job) Step() {
	if j == nil {
		return
	}
	j.stepCount++
	if j.stepCount%stepsPerYield == 0 {
		j.Yield()
	}
}
