package spool

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/minio/minlz"
)

// A block's content is documents back to back, one reject as JSON, or what Put was given:
//
//	block: kind byte | CRC-32C of the content: 4 | chunk ..., or the content if the kind has the bit asIs
//	chunk: length: 4 | up to 8 MiB of the content, compressed with MinLZ
const (
	blockHeaderSize      = 5
	asIs            byte = 0x80
)

var errDamaged = errors.New("it has changed since it was written")

func checksum(content []byte) uint32 {
	return crc32.Checksum(content, crc32.MakeTable(crc32.Castagnoli))
}

// buffers are reused from task to task.
type buffers struct{ plain, packed []byte }

var spareBuffers = sync.Pool{New: func() any { return new(buffers) }}

func (b *buffers) pack(kind byte, content []byte) []byte {
	b.packed = binary.LittleEndian.AppendUint32(append(b.packed[:0], kind), checksum(content))
	if kind&asIs != 0 {
		b.packed = append(b.packed, content...)
		return b.packed
	}
	for chunk := range slices.Chunk(content, minlz.MaxBlockSize) {
		start := len(b.packed) + 4
		b.packed = slices.Grow(b.packed, 4+minlz.MaxEncodedLen(len(chunk)))
		// It fails only for an unknown level or too large a chunk.
		encoded, _ := minlz.Encode(b.packed[start:cap(b.packed)], chunk, minlz.LevelSuperFastSIMD)
		b.packed = append(binary.LittleEndian.AppendUint32(b.packed, uint32(len(encoded))), encoded...)
	}
	return b.packed
}

// loadFunc fills packed with a block.
type loadFunc func(block Block, packed []byte) error

// unpack returns a block's content, in the memory of dst if that is large enough.
func (b *buffers) unpack(dst []byte, block Block, load loadFunc) (content []byte, err error) {
	b.packed = slices.Grow(b.packed[:0], block.Length)[:block.Length]
	if err := load(block, b.packed); err != nil {
		return nil, cannotRead(err)
	}
	content = dst[:0]
	if body := b.packed[blockHeaderSize:]; b.packed[0]&asIs != 0 {
		content = append(content, body...)
	} else {
		content, err = appendChunks(content, body)
	}
	if err != nil || checksum(content) != binary.LittleEndian.Uint32(b.packed[1:]) {
		return nil, cannotRead(errDamaged)
	}
	return content, nil
}

func appendChunks(dst, chunks []byte) (_ []byte, err error) {
	for len(chunks) >= 4 && err == nil {
		end := 4 + int(binary.LittleEndian.Uint32(chunks))
		if end > len(chunks) {
			return nil, errDamaged
		}
		// The library would take a damaged chunk for Snappy, and make room for up to 4 GiB.
		if size, _ := minlz.DecodedLen(chunks[4:end]); size > minlz.MaxBlockSize {
			return nil, errDamaged
		}
		dst, err = minlz.AppendDecoded(dst, chunks[4:end])
		chunks = chunks[end:]
	}
	return dst, err
}
