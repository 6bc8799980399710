package repo

import (
	"io"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/harvester/upgrade-manager/pkg/internal/release/iso9660"
)

func (c *contents) serveFile(w http.ResponseWriter, r *http.Request, name string) {
	file, found := c.Index.Find(name)
	if !found || slices.Contains(strings.Split(name, "/"), "..") {
		http.NotFound(w, r)
		return
	}
	contentType := "application/octet-stream"
	if extension := path.Ext(name); extension == ".txt" || extension == ".yaml" {
		contentType = "text/plain; charset=utf-8"
	}
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("ETag", c.etag)
	content := file.Open(c.disk)
	http.ServeContent(&extentWriter{ResponseWriter: w, iso: c.disk.Name(), file: file, content: content}, r, "", time.Time{}, content)
}

// extentWriter lets the kernel send a file's bytes straight from the ISO. net/http uses
// sendfile(2) only for an *os.File, so a request to copy from content becomes one for each extent.
type extentWriter struct {
	http.ResponseWriter
	iso     string
	file    iso9660.File
	content *io.SectionReader
}

func (w *extentWriter) ReadFrom(source io.Reader) (int64, error) {
	wanted, limited := source.(*io.LimitedReader)
	if !limited || wanted.R != io.Reader(w.content) {
		return io.Copy(w.ResponseWriter, source)
	}
	offset, err := w.content.Seek(0, io.SeekCurrent)
	if err != nil {
		return 0, err
	}
	// sendfile moves the descriptor's position, so requests cannot share one.
	disk, err := os.Open(w.iso)
	if err != nil {
		return 0, err
	}
	defer disk.Close()
	var total int64
	for _, run := range w.file.Locate(offset, wanted.N) {
		if _, err := disk.Seek(run.Offset, io.SeekStart); err != nil {
			return total, err
		}
		sent, err := io.CopyN(w.ResponseWriter, disk, run.Length)
		total += sent
		if err != nil {
			return total, err
		}
	}
	return total, nil
}
