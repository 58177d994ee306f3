//go:build !linux

package local

import "os"

func startWriteBack(*os.File, int64, int64) {}
func dropFromCache(*os.File, int64)         {}
func startFetching(*os.File, int64, int64)  {}
