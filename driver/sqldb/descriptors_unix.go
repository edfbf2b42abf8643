//go:build unix

package sqldb

import (
	"io/fs"
	"os"
	"slices"
	"strconv"
	"syscall"
)

// hasDescriptor reports whether this process has the file open, as far as the system tells.
func hasDescriptor(file fs.FileInfo) bool {
	want := file.Sys().(*syscall.Stat_t)
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return false
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0) // it returns what it has read
	return slices.ContainsFunc(names, func(name string) bool {
		var got syscall.Stat_t
		fd, err := strconv.Atoi(name)
		return err == nil && syscall.Fstat(fd, &got) == nil && got.Dev == want.Dev && got.Ino == want.Ino
	})
}
