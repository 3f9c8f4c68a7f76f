package timeslice

import (
	jsonv1 "encoding/json"
	"encoding/json/v2"
	"io"
)

// WriteJSON writes what [jsonv1.Marshal] returns for value, and yields each time that the encoder flushes, which is
// every few kilobytes. After an error, w may have received a part of it.
func (j *Job) WriteJSON(w io.Writer, value any) error {
	return json.MarshalWrite(yieldingWriter{w, j}, value, jsonv1.DefaultOptionsV1())
}

type yieldingWriter struct {
	io.Writer
	job *Job
}

func (w yieldingWriter) Write(data []byte) (int, error) {
	w.job.Yield()
	return w.Writer.Write(data)
}
