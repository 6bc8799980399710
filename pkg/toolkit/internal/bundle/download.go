package bundle

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// PartialSuffix ends the name of a download that is not finished.
const PartialSuffix = ".upgrade-partial"

// Read hands a file's content to consume without storing it.
func (c *Client) Read(ctx context.Context, name string, consume func(io.Reader) error) error {
	file, err := c.stat(ctx, name)
	if err != nil {
		return err
	}
	content := c.open(ctx, file, 0)
	defer content.Close()
	return consume(content)
}

// Download stores a file at dest, which appears only once it is whole. It takes up what an
// earlier call left, and fetches nothing if dest has the right length.
func (c *Client) Download(ctx context.Context, name, dest string) error {
	return c.DownloadAndRead(ctx, name, dest, func(io.Reader) error { return nil })
}

// DownloadAndRead is Download, and hands the whole content to consume while it arrives.
func (c *Client) DownloadAndRead(ctx context.Context, name, dest string, consume func(io.Reader) error) error {
	file, err := c.stat(ctx, name)
	if err != nil {
		return err
	}
	if info, err := os.Lstat(dest); err == nil && info.Mode().IsRegular() && info.Size() == file.size {
		whole, err := os.Open(dest)
		if err != nil {
			return err
		}
		defer whole.Close()
		return consume(whole)
	}

	partial, have, err := openPartial(dest, file)
	if err != nil {
		return err
	}
	defer partial.Close()
	rest := c.open(ctx, file, have)
	defer rest.Close()
	if err := consume(io.MultiReader(io.NewSectionReader(partial, 0, have), io.TeeReader(rest, partial))); err != nil {
		if !errors.Is(err, ErrUnusable) {
			return err
		}
		os.Remove(partial.Name())
		if have > 0 {
			// A power cut may have spoilt the stored part, so the ISO is not yet to blame.
			return fmt.Errorf("the resumed download of %s is damaged and will start over", name)
		}
		return err
	}
	if _, err := io.Copy(partial, rest); err != nil {
		return err
	}
	return finishPartial(partial, file, dest)
}

// openPartial names the file after the remote version, so that bytes of two ISOs are never joined.
func openPartial(dest string, file remoteFile) (partial *os.File, have int64, err error) {
	if err := os.MkdirAll(filepath.Dir(dest), 0o755); err != nil {
		return nil, 0, err
	}
	version := sha256.Sum256(fmt.Appendf(nil, "%s %d %s", filepath.Base(dest), file.size, file.etag))
	name := filepath.Join(filepath.Dir(dest), fmt.Sprintf(".%x%s", version[:8], PartialSuffix))
	if info, err := os.Lstat(name); err == nil && info.Mode().IsRegular() && info.Size() <= file.size {
		have = info.Size()
	} else if err := os.RemoveAll(name); err != nil {
		return nil, 0, err
	}
	partial, err = os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	return partial, have, err
}

func finishPartial(partial *os.File, file remoteFile, dest string) error {
	info, err := partial.Stat()
	if err != nil {
		return err
	}
	if info.Size() != file.size {
		os.Remove(partial.Name())
		return fmt.Errorf("download %s: stored %d bytes of %d", file.name, info.Size(), file.size)
	}
	if err := partial.Sync(); err != nil {
		return err
	}
	return os.Rename(partial.Name(), dest)
}
