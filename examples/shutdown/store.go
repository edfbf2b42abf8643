package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/mq/mq"
)

// load returns the saved messages. If there is no file it saves an empty one, so that a path which
// cannot be written is found out before there is anything to lose.
func load(path string) ([]*mq.DeadLetter, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, save(path, nil)
	}
	if err != nil {
		return nil, err
	}
	var letters []*mq.DeadLetter
	if err := json.Unmarshal(data, &letters); err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return letters, nil
}

// save replaces the file in one step: after a crash it holds either the old messages or the new.
func save(path string, letters []*mq.DeadLetter) error {
	dir := filepath.Dir(path)
	f, err := os.CreateTemp(dir, filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(json.NewEncoder(f).Encode(letters), f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	return syncDir(dir)
}

// syncDir makes a rename survive a power cut.
func syncDir(path string) error {
	if runtime.GOOS == "windows" { // which cannot sync a directory
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
