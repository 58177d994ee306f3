package files

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/quarry/quarry/internal/source/files/discover"
	"github.com/quarry/quarry/internal/source/files/stream"
)

// pipe is an input that can be read only once. The catalog looks at its start, and a split reads on.
type pipe struct {
	plain  *stream.Window
	cancel context.CancelFunc
	taken  atomic.Bool
}

// openPipe returns once the pipe's first bytes have come.
func (s *Source) openPipe(ctx context.Context, file discover.File) (*pipe, error) {
	lasting, cancel := context.WithCancel(s.lifetime)
	defer context.AfterFunc(ctx, cancel)()
	var from io.Reader = os.Stdin
	if file.Key == discover.Stdin {
		stream.WidenPipe(os.Stdin)
	} else {
		from = &namedPipe{ctx: lasting, path: file.Key}
	}
	// The buffers are left to the collector, since a blocked read may hold one for ever.
	plain, _ := decompressed(lasting, stream.NewWindow(stream.ReadAhead(lasting, from), 0))
	opened := &pipe{plain: plain, cancel: cancel}
	s.mutex.Lock()
	s.pipes[file.Key] = opened
	s.mutex.Unlock()
	plain.Need(headSize)
	return opened, ctx.Err()
}

// namedPipe opens its file on the first read, since that too blocks until there is a writer.
type namedPipe struct {
	ctx  context.Context
	path string
	file *os.File
}

func (p *namedPipe) Read(into []byte) (n int, err error) {
	if p.file == nil {
		if p.file, err = os.Open(p.path); err != nil {
			return 0, err
		}
		stream.WidenPipe(p.file)
		context.AfterFunc(p.ctx, func() { _ = p.file.Close() })
	}
	return p.file.Read(into)
}

func (r *reading) readPipe() error {
	object := r.objects[0]
	to := r.target(object)
	r.mutex.Lock()
	opened := r.pipes[object.Key]
	r.mutex.Unlock()
	if opened == nil || opened.taken.Swap(true) {
		return fmt.Errorf("%s can be read only once, and only by the process that opened it", to.Place)
	}
	defer opened.cancel()
	defer context.AfterFunc(r.ctx, opened.cancel)()
	err := r.parse(opened.plain, object.Key, to)
	r.outcome.count(r.out.rejected)
	return err
}
