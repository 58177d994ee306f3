//go:build !linux

package stream

import "os"

// WidenPipe does nothing, since only Linux lets a reader size a pipe.
func WidenPipe(*os.File) {}
