package local

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteBack sends a range on its way to the disk, without waiting. The final sync reports any failure.
func startWriteBack(file *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE)
}

// dropFromCache frees the pages before end that have reached the disk.
func dropFromCache(file *os.File, end int64) {
	_ = unix.Fadvise(int(file.Fd()), 0, end, unix.FADV_DONTNEED)
}

// startFetching has a range read into the cache, without waiting.
func startFetching(file *os.File, offset, length int64) {
	_ = unix.Fadvise(int(file.Fd()), offset, length, unix.FADV_WILLNEED)
}
