package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

// stallLimit is well over the two minutes for which Harvester may wait for the volume before it reads on.
const stallLimit = 10 * time.Minute

// meter counts what is read, and ends the reading with its context.
type meter struct {
	ctx     context.Context
	content io.Reader
	done    atomic.Int64
}

func (m *meter) Read(p []byte) (int, error) {
	if m.ctx.Err() != nil {
		return 0, context.Cause(m.ctx)
	}
	n, err := m.content.Read(p)
	m.done.Add(int64(n))
	return n, err
}

// metered runs work, which reads content, under a progress bar. It ends work that stands still.
func metered(ctx context.Context, out io.Writer, label string, content io.Reader, size int64, work func(context.Context, io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	m, result := &meter{ctx: ctx, content: content}, make(chan error)
	go func() { result <- work(ctx, m) }()

	bar := transferBar{out: out, label: label, size: size, began: time.Now(), tenths: -1}
	ticks := time.NewTicker(200 * time.Millisecond)
	defer ticks.Stop()
	for last, moved := int64(0), bar.began; ; {
		select {
		case err := <-result:
			bar.show(m.done.Load(), time.Now(), true)
			if err != nil && ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return err
		case now := <-ticks.C:
			if done := m.done.Load(); done > last {
				last, moved = done, now
			} else if now.Sub(moved) > stallLimit {
				cancel(fmt.Errorf("nothing has moved for %s", stallLimit))
			}
			bar.show(last, now, false)
		}
	}
}

// transferBar redraws one line of a terminal, and elsewhere prints a line for each tenth.
type transferBar struct {
	out    io.Writer
	label  string
	size   int64
	began  time.Time
	tenths int64
}

func (b *transferBar) show(done int64, now time.Time, final bool) {
	line := b.line(done, now)
	if file, isFile := unscrubbed(b.out).(*os.File); isFile && os.Getenv("TERM") != "dumb" {
		if width, _, _ := term.GetSize(int(file.Fd())); width > 1 {
			// A line that wraps cannot be drawn over.
			fmt.Fprint(file, "\r\x1b[2K"+line[:min(len(line), width-1)])
			if final {
				fmt.Fprintln(file)
			}
			return
		}
	}
	if tenths := done * 10 / max(1, b.size); tenths > b.tenths {
		b.tenths = tenths
		fmt.Fprintln(b.out, line)
	}
}

func (b *transferBar) line(done int64, now time.Time) string {
	const cells, mebibyte = 20, 1 << 20
	share := float64(done) / float64(max(1, b.size))
	filled := int(share * cells)
	line := fmt.Sprintf("%-8s [%s%s] %3d%%  %.1f of %.1f MiB", b.label, strings.Repeat("#", filled), strings.Repeat("-", cells-filled),
		int(share*100), float64(done)/mebibyte, float64(b.size)/mebibyte)
	if share >= 0.01 && done < b.size {
		line += ", about " + rough(int64(now.Sub(b.began).Seconds()*(1-share)/share)) + " left"
	}
	return line
}
