package stream

import (
	"os"

	"golang.org/x/sys/unix"
)

// WidenPipe lets a pipe hold all that is read ahead, so that its two ends seldom wait for each other.
// It does nothing to other files, or where the system refuses.
func WidenPipe(file *os.File) {
	if raw, err := file.SyscallConn(); err == nil { // Fd would make a blocked read outlast Close.
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, chunksAhead*Chunk) })
	}
}
