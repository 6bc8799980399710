package bundle

import (
	"io"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
)

// maxWindow bounds the decoder's memory. It is twice what the zstd program accepts by default.
const maxWindow = 256 << 20

// Decompress hands the content of a zstd archive to consume. Reading and decoding run ahead of
// consume. A fault of the source or of the archive is returned in place of what consume made of it.
func Decompress(name string, compressed io.Reader, consume func(io.Reader) error) error {
	source := &watchedReader{reader: compressed}
	// With low memory, the decoder would move its whole window after each megabyte.
	decoder, err := zstd.NewReader(source, zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderConcurrency(4), zstd.WithDecoderLowmem(false))
	if err != nil {
		return err
	}
	decoded := &watchedReader{reader: decoder}
	err = consume(decoded)
	decoder.Close()
	switch {
	case decoded.fault() == nil:
		return err
	case source.fault() != nil:
		return source.fault()
	default:
		return unusable("%s is damaged: %w", name, decoded.fault())
	}
}

// watchedReader remembers why a reader failed, which those who read it tend to hide.
type watchedReader struct {
	reader io.Reader
	err    atomic.Pointer[error]
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.reader.Read(p)
	if err != nil && err != io.EOF {
		fault := err
		w.err.CompareAndSwap(nil, &fault)
	}
	return n, err
}

func (w *watchedReader) fault() error {
	if err := w.err.Load(); err != nil {
		return *err
	}
	return nil
}
