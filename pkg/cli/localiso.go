package cli

import (
	"context"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/harvester/upgrade-manager/pkg/internal/util/netutil"
)

// localISO is the file that --iso names.
type localISO struct {
	path string
	size int64
	// expected is --checksum, and may be empty.
	expected string
}

func findLocalISO(path, checksum string) (*localISO, error) {
	if netutil.ParseHTTP(path) != nil {
		return nil, errors.New("--iso takes a file on this machine; for a URL, use --iso-url")
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("--iso: %w", err)
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("--iso %q must be a regular file, not a folder, a device or a pipe", path)
	}
	return &localISO{path: path, size: info.Size(), expected: checksum}, nil
}

// stream hands the file's content to work, and shows how far that has read.
func (l *localISO) stream(ctx context.Context, notices io.Writer, label string, work func(context.Context, io.Reader) error) error {
	file, err := os.Open(l.path)
	if err != nil {
		return err
	}
	defer file.Close()
	return metered(ctx, notices, label, io.LimitReader(file, l.size), l.size, work)
}

// checksum returns the file's SHA-512, unless another one is expected.
func (l *localISO) checksum(ctx context.Context, notices io.Writer) (string, error) {
	digest := sha512.New()
	if err := l.stream(ctx, notices, "Checksum", func(_ context.Context, content io.Reader) error {
		_, err := io.CopyBuffer(digest, content, make([]byte, 1<<20))
		return err
	}); err != nil {
		return "", err
	}
	actual := hex.EncodeToString(digest.Sum(nil))
	if l.expected != "" && actual != l.expected {
		return "", refusal(fmt.Sprintf("%s does not match --checksum: its SHA-512 is %s. Copy the ISO again", l.path, actual))
	}
	return actual, nil
}
