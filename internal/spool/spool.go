// Package spool keeps what a source delivers, so that it can be read again: in a file
// on this machine, or in objects that a cluster shares. Both hold blocks back to back.
package spool

import (
	"encoding/json"
	"fmt"

	"github.com/quarry/quarry/internal/source"
)

const (
	documentsBlock byte = iota
	rejectBlock
	otherBlock

	// A run of leastBlock bytes is a block as it is; smaller ones are gathered first.
	leastBlock = 128 << 10
)

// Extent is what a Writer took between two cuts.
type Extent struct {
	// Object names the object in a Shared that has the blocks. If it is empty, a File has them.
	Object     string  `json:"object,omitempty"`
	Blocks     []Block `json:"blocks,omitempty"`
	HasRejects bool    `json:"has_rejects,omitempty"`
}

// Block is where one block lies.
type Block struct {
	Offset int64 `json:"offset"`
	Length int   `json:"length"`
}

func cannotRead(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("read back scratch storage: %w", err)
}

func cannotWrite(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("write to scratch storage, which --scratch chooses: %w", err)
}

// medium is where a Writer's blocks go.
type medium interface {
	// packing returns asIs while compression would cost more than it saves, and then 0.
	packing() byte
	append(block []byte) (Block, error)
	// cut makes the blocks so far readable, and returns their Extent.Object.
	cut() (string, error)
	abort()
}

// Writer adds to a spool. Use it from one goroutine.
type Writer struct {
	to medium
	*buffers
	extent Extent
}

func newWriter(to medium) *Writer {
	w := &Writer{to: to, buffers: spareBuffers.Get().(*buffers)}
	w.plain = w.plain[:0]
	return w
}

// Release ends the use of the writer.
func (w *Writer) Release() {
	w.to.abort()
	spareBuffers.Put(w.buffers)
}

// Documents adds documents that lie back to back.
func (w *Writer) Documents(run []byte) error {
	if len(w.plain) == 0 && len(run) >= leastBlock {
		return w.write(documentsBlock, run)
	}
	if w.plain = append(w.plain, run...); len(w.plain) < leastBlock {
		return nil
	}
	return w.flush()
}

// Reject adds a reject.
func (w *Writer) Reject(reject source.Reject) error {
	encoded, err := json.Marshal(reject)
	if err != nil {
		return err
	}
	w.extent.HasRejects = true
	return w.write(rejectBlock, encoded)
}

// Cut returns all that was added since the last cut.
func (w *Writer) Cut() (extent Extent, err error) {
	if err := w.flush(); err != nil {
		return Extent{}, err
	}
	extent, w.extent = w.extent, Extent{}
	extent.Object, err = w.to.cut()
	return extent, cannotWrite(err)
}

func (w *Writer) flush() error {
	if len(w.plain) == 0 {
		return nil
	}
	run := w.plain
	w.plain = w.plain[:0]
	return w.write(documentsBlock, run)
}

func (w *Writer) write(kind byte, content []byte) error {
	block, err := w.to.append(w.pack(kind|w.to.packing(), content))
	w.extent.Blocks = append(w.extent.Blocks, block)
	return cannotWrite(err)
}

// Receiver takes what is read back.
type Receiver struct {
	Documents func(run []byte) error
	Reject    func(source.Reject) error
}

func (r Receiver) read(blocks []Block, load loadFunc) (err error) {
	b := spareBuffers.Get().(*buffers)
	defer spareBuffers.Put(b)
	for _, block := range blocks {
		switch b.plain, err = b.unpack(b.plain, block, load); {
		case err != nil:
		case b.packed[0]&^asIs == documentsBlock:
			err = r.Documents(b.plain)
		default:
			var kept source.Reject
			if err = json.Unmarshal(b.plain, &kept); err == nil {
				err = r.Reject(kept)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
