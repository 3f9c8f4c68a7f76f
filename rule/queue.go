package rule

import "time"

// Queue holds a request that a rule would refuse until it fits.
type Queue struct {
	// MaxWait is the longest time that a request is held.
	MaxWait Window `json:"max_wait"`
	// MaxSize is how many requests each worker holds for one counter. Zero means [DefaultQueueSize].
	MaxSize int `json:"max_size,omitempty"`
}

// Limits of a queue. Each waiting request holds a connection, and few clients wait longer than MaxQueueWait.
const (
	DefaultQueueSize = 1000
	MaxQueueSize     = 10_000
	MaxQueueWait     = 30 * time.Second
)

var queueSpec = newObjectSpec[Queue]("a mapping such as {max_wait: 500ms}", map[string]string{"max_wait": "say how long a request may wait, such as 500ms"})

func readQueue(r *jsonReader) *Queue {
	queue := new(Queue)
	r.readFields(queueSpec, func(name string) {
		if name == "max_wait" {
			queue.MaxWait = Window(r.readScalar())
		} else {
			queue.MaxSize = int(r.readInteger())
		}
	})
	return queue
}

func (n *normalizer) normalizeQueue(queue Queue) *Queue {
	maxWait, err := ParseWindow(string(queue.MaxWait))
	if err != nil || maxWait.IsCalendar() || maxWait.Length() > MaxQueueWait {
		n.failField("max_wait", "%q is not a duration from %s to %s, such as 500ms", queue.MaxWait, FormatWindow(MinWindow), FormatWindow(MaxQueueWait))
	} else {
		queue.MaxWait = maxWait
	}
	if queue.MaxSize < 0 || queue.MaxSize > MaxQueueSize {
		n.failField("max_size", "%d is out of range: use a number from 1 to %d", queue.MaxSize, MaxQueueSize)
	}
	return &queue
}

func buildQueueSchema() schema {
	return newObjectSchema(map[string]schema{
		"max_wait": nameSchema.withDescription("The longest time that a request is held, such as 500ms."),
		"max_size": newRangeSchema("integer", 0, MaxQueueSize).withDescription("How many requests each worker holds for one counter."),
	}, "max_wait").withDescription("Holds a request that the rule would refuse until it fits.")
}

func (r *Rule) describeQueue() string {
	if r.Queue == nil {
		return ""
	}
	return "; a request that doesn't fit waits up to " + string(r.Queue.MaxWait)
}
