//go:build !unix

package sqldb

import "io/fs"

// hasDescriptor need not know here, where a lock belongs to its handle and not to the process.
func hasDescriptor(fs.FileInfo) bool { return false }
