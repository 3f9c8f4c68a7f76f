package demand

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
)

// The stored forms are base64 of a version and varints. JSON would take a query of 50 summaries over 100 ms.
const codecVersion = 1

var errCorrupt = errors.New("the stored demand is corrupt or has an unknown version")

type encoder []byte

func (e *encoder) writeInt(value int64)     { *e = binary.AppendVarint(*e, value) }
func (e *encoder) writeBits(value uint64)   { *e = binary.LittleEndian.AppendUint64(*e, value) }
func (e *encoder) writeFloat(value float64) { e.writeBits(math.Float64bits(value)) }

func (e *encoder) writeString(value string) {
	e.writeInt(int64(len(value)))
	*e = append(*e, value...)
}

// writeEntries stores HasOwnLimit as the sign of Requests.
func (e *encoder) writeEntries(entries map[uint64]Entry) {
	e.writeInt(int64(len(entries)))
	for _, entry := range entries {
		if entry.HasOwnLimit {
			entry.Requests = -entry.Requests
		}
		e.writeBits(entry.Counter)
		e.writeInt(entry.Cost)
		e.writeInt(entry.Requests)
		e.writeString(entry.Name)
		e.writeString(entry.Key)
	}
}

// decoder returns zero values after its first error.
type decoder struct {
	data []byte
	err  error
}

func newDecoder(text string) *decoder {
	data, err := base64.StdEncoding.DecodeString(text)
	d := &decoder{data: data}
	if err != nil || d.readInt() != codecVersion {
		d.setCorrupt()
	}
	return d
}

func (d *decoder) setCorrupt() {
	d.data = nil
	d.err = errCorrupt
}

func (d *decoder) readInt() int64 {
	value, size := binary.Varint(d.data)
	if size <= 0 {
		d.setCorrupt()
		return 0
	}
	d.data = d.data[size:]
	return value
}

// readLength returns a number of elements, each of which takes at least one byte.
func (d *decoder) readLength() int {
	length := d.readInt()
	if length < 0 || length > int64(len(d.data)) {
		d.setCorrupt()
		return 0
	}
	return int(length)
}

func (d *decoder) readBits() uint64 {
	if len(d.data) < 8 {
		d.setCorrupt()
		return 0
	}
	value := binary.LittleEndian.Uint64(d.data)
	d.data = d.data[8:]
	return value
}

func (d *decoder) readFloat() float64 { return math.Float64frombits(d.readBits()) }

func (d *decoder) readString() string {
	length := d.readLength()
	value := string(d.data[:length])
	d.data = d.data[length:]
	return value
}

func (d *decoder) readEntries() map[uint64]Entry {
	count := d.readLength()
	entries := make(map[uint64]Entry, count)
	for range count {
		entry := Entry{Counter: d.readBits(), Cost: d.readInt(), Requests: d.readInt(), Name: d.readString(), Key: d.readString()}
		entry.HasOwnLimit = entry.Requests < 0
		entry.Requests = max(entry.Requests, -entry.Requests)
		entries[entry.Counter] = entry
	}
	return entries
}

// Encode returns the stored form of o.
func (o OpenWindows) Encode() string {
	var e encoder
	e.writeInt(codecVersion)
	e.writeInt(int64(len(o)))
	for end, w := range o {
		e.writeInt(end)
		e.writeInt(w.updatedAt)
		e.writeFloat(w.workerThreshold)
		e.writeFloat(w.cutoff)
		e.writeEntries(w.entries)
	}
	return base64.StdEncoding.EncodeToString(e)
}

// DecodeOpenWindows is the inverse of [OpenWindows.Encode]. For an empty text or with an error, the result is empty.
func DecodeOpenWindows(text string) (OpenWindows, error) {
	windows := OpenWindows{}
	if text == "" {
		return windows, nil
	}
	d := newDecoder(text)
	for range d.readLength() {
		end := d.readInt()
		windows[end] = &Window{updatedAt: d.readInt(), workerThreshold: d.readFloat(), cutoff: d.readFloat(), entries: d.readEntries()}
	}
	if d.err != nil {
		clear(windows)
	}
	return windows, d.err
}

// Encode reduces s to a bounded size, and returns its stored form.
func (s *Summary) Encode() string {
	s.compact()
	var e encoder
	e.writeInt(codecVersion)
	e.writeFloat(s.threshold)
	e.writeEntries(s.peaks)
	e.writeInt(int64(len(s.histogram)))
	for cost, b := range s.histogram {
		e.writeInt(cost)
		e.writeFloat(b.windows)
		e.writeFloat(b.cost)
		e.writeFloat(b.requests)
	}
	return base64.StdEncoding.EncodeToString(e)
}

// DecodeSummary is the inverse of [Summary.Encode]. For an empty text or with an error, the result is empty.
func DecodeSummary(text string) (*Summary, error) {
	if text == "" {
		return &Summary{}, nil
	}
	d := newDecoder(text)
	s := &Summary{threshold: d.readFloat(), peaks: d.readEntries(), histogram: map[int64]bucket{}}
	for range d.readLength() {
		cost := d.readInt()
		s.histogram[cost] = bucket{d.readFloat(), d.readFloat(), d.readFloat()}
	}
	if d.err != nil {
		return &Summary{}, d.err
	}
	return s, nil
}
