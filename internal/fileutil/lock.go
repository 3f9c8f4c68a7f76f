package fileutil

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// Lock creates the directory of path with mode 0700 and holds an exclusive lock on path until the returned
// file is closed. holder names the program in the error for a lock that is already held.
func Lock(path, holder string) (*os.File, error) {
	directory := filepath.Dir(path)
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return nil, fmt.Errorf("--data: %w", err)
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("--data: %w", err)
	}
	// Other errors mean that the file system has no locks, which must not prevent a start.
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, errors.Join(fmt.Errorf("another %s is using %s: stop it, or give this one a --data of its own", holder, directory), file.Close())
	}
	return file, nil
}
