package bundle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// reconnects spaces the tries that bring no new byte. They span about 25 seconds, so that a
// restart of the repo does not cost a whole import.
var reconnects = wait.Backoff{Steps: 9, Duration: 50 * time.Millisecond, Factor: 2}

var errChanged = errors.New("the file changed in the repo during its download")

// stream reads a file from an offset to exactly its end, over as many connections as it takes.
type stream struct {
	ctx    context.Context
	client *Client
	file   remoteFile
	offset int64

	body   io.ReadCloser
	hangUp context.CancelFunc
}

func (c *Client) open(ctx context.Context, file remoteFile, offset int64) io.ReadCloser {
	return &stream{ctx: ctx, client: c, file: file, offset: offset}
}

func (s *stream) Read(p []byte) (int, error) {
	if s.offset >= s.file.size {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), s.file.size-s.offset)]
	for backoff := reconnects; ; {
		n, err := s.readOnce(p)
		s.offset += int64(n)
		if err != nil {
			s.Close()
		}
		if n > 0 || err == nil {
			return n, nil
		}
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		err = fmt.Errorf("download %s, at byte %d of %d: %w", s.file.name, s.offset, s.file.size, err)
		if backoff.Steps == 0 || errors.Is(err, ErrUnusable) || errors.Is(err, errChanged) {
			return 0, err
		}
		select {
		case <-s.ctx.Done():
			return 0, err
		case <-time.After(backoff.Step()):
		}
	}
}

func (s *stream) readOnce(p []byte) (int, error) {
	var connection context.Context
	if s.body == nil {
		connection, s.hangUp = context.WithCancel(s.ctx)
	}
	// Only time spent waiting for the repo counts as a stall, not a slow consumer.
	defer time.AfterFunc(s.client.stallLimit, s.hangUp).Stop()
	if s.body == nil {
		if err := s.connect(connection); err != nil {
			return 0, err
		}
	}
	return s.body.Read(p)
}

func (s *stream) connect(ctx context.Context) error {
	header := http.Header{"Range": {fmt.Sprintf("bytes=%d-", s.offset)}}
	response, err := s.client.send(ctx, http.MethodGet, s.file.name, header)
	if err != nil {
		return err
	}
	s.body = response.Body
	if response.Header.Get("ETag") != s.file.etag {
		return errChanged
	}
	if response.StatusCode == http.StatusPartialContent {
		if response.Header.Get("Content-Range") != fmt.Sprintf("bytes %d-%d/%d", s.offset, s.file.size-1, s.file.size) {
			return errChanged
		}
		return nil
	}
	// The server ignores ranges.
	if response.ContentLength != s.file.size {
		return errChanged
	}
	_, err = io.CopyN(io.Discard, s.body, s.offset)
	return err
}

func (s *stream) Close() error {
	if s.body != nil {
		s.body.Close()
		s.body = nil
	}
	if s.hangUp != nil {
		s.hangUp()
	}
	return nil
}
