package limiterd

import (
	"io"
	"os"
)

// appendingFile opens its path for each write, so that a rotated file is created again without a signal.
type appendingFile string

func (path appendingFile) Write(data []byte) (int, error) {
	file, err := os.OpenFile(string(path), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.Write(data)
}

// openDecisionLog returns the output that --decision-log names, or nil if path is empty.
func openDecisionLog(path string) (io.Writer, error) {
	switch path {
	case "":
		return nil, nil
	case "-":
		return os.Stdout, nil
	}
	_, err := appendingFile(path).Write(nil)
	return appendingFile(path), err
}
