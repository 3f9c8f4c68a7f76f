// Package fileutil writes files atomically, locks data directories and detects changes to files.
package fileutil

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// writeBufferSize keeps a snapshot of a million counters to about a thousand system calls.
const writeBufferSize = 64 << 10

// WriteAtomic replaces path, with mode 0600, by what write produces. After a crash or an error, path has either
// its old contents or all of the new ones. The writer is buffered, and the data is on disk on return.
//
// The temporary file has the fixed name path+".new", so that crashes do not accumulate files. Calls for the
// same path must therefore not run concurrently.
func WriteAtomic(path string, write func(io.Writer) error) error {
	tempPath := path + ".new"
	file, err := os.OpenFile(tempPath, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(file, writeBufferSize)
	err = errors.Join(write(buffered), buffered.Flush(), file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(tempPath, path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(tempPath))
	}
	return syncDirectory(filepath.Dir(path))
}

// WriteBytesAtomic is [WriteAtomic] for data that is already in memory.
func WriteBytesAtomic(path string, data []byte) error {
	return WriteAtomic(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// AppendDurably appends data to path, which it creates with mode 0600. The data is on disk on return. After a crash or
// an error, the file may end in a part of it.
func AppendDurably(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close(), syncDirectory(filepath.Dir(path)))
}

// syncDirectory makes a new name in the directory durable.
func syncDirectory(path string) error {
	directory, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}
