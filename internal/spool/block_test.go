package spool

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"
)

func TestBlocksComeBackWholeOrNotAtAll(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var writing, reading buffers
	var content []byte
	for turn, size := range []int{0, 0, 1, 1, 100, 100, 300_000, 300_000, 17 << 20, 5} {
		want := make([]byte, size)
		for i := range want {
			want[i] = byte(random.IntN(1 + i%7))
		}
		packed := writing.pack(otherBlock|asIs*byte(turn%2), want)
		load := func(_ Block, into []byte) error { copy(into, packed); return nil }
		var err error
		if content, err = reading.unpack(content, Block{Length: len(packed)}, load); err != nil || !bytes.Equal(content, want) {
			t.Fatalf("%d bytes came back as %d: %v", size, len(content), err)
		}
		packed[len(packed)/2+1] ^= 0x10
		if _, err := reading.unpack(nil, Block{Length: len(packed)}, load); !errors.Is(err, errDamaged) {
			t.Errorf("damage to %d bytes gave %v", size, err)
		}
	}
}
