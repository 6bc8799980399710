package iso9660

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
)

// Limits that keep a damaged image from using up memory. A release has some hundred files.
const (
	maxIndexBytes = 16 << 20
	maxPathLength = 1024
)

// Flags of a directory record.
const (
	directoryFlag   = 0x02
	associatedFlag  = 0x04
	moreExtentsFlag = 0x80
)

const recordHeaderSize = 33

var (
	errBadRecord = errors.New("it is damaged: a directory record is malformed")
	errTooLarge  = fmt.Errorf("it is damaged: its directories take more than %d bytes", maxIndexBytes)
)

type record struct {
	extent      Extent
	flags       byte
	interleaved bool
	identifier  string
	systemUse   []byte
}

func parseRecord(raw []byte) (record, error) {
	if len(raw) <= recordHeaderSize || len(raw) < recordHeaderSize+int(raw[32]) {
		return record{}, errBadRecord
	}
	nameEnd := recordHeaderSize + int(raw[32])
	// Extended attributes, if any, fill the first blocks of the extent.
	block := int64(binary.LittleEndian.Uint32(raw[2:])) + int64(raw[1])
	return record{
		extent:      Extent{Offset: block * blockSize, Length: int64(binary.LittleEndian.Uint32(raw[10:]))},
		flags:       raw[25],
		interleaved: raw[26] != 0,
		identifier:  string(raw[recordHeaderSize:nameEnd]),
		systemUse:   raw[min(len(raw), nameEnd+nameEnd%2):],
	}, nil
}

func parseRecords(directory []byte) ([]record, error) {
	var records []record
	for at := 0; at < len(directory); {
		length := int(directory[at])
		if length == 0 {
			// Records never cross a block's end.
			at += blockSize - at%blockSize
			continue
		}
		if at+length > len(directory) {
			return nil, errBadRecord
		}
		parsed, err := parseRecord(directory[at : at+length])
		if err != nil {
			return nil, err
		}
		if selfOrParent := parsed.identifier == "\x00" || parsed.identifier == "\x01"; !selfOrParent && parsed.flags&associatedFlag == 0 {
			records = append(records, parsed)
		}
		at += length
	}
	return records, nil
}

type treeReader struct {
	source  io.ReaderAt
	size    int64
	image   *Image
	visited map[int64]bool
	spent   int64
}

func (t *treeReader) holds(extent Extent) bool {
	return extent.Length == 0 || extent.Offset+extent.Length <= t.size
}

func (t *treeReader) spend(bytes int64) error {
	if t.spent += bytes; t.spent > maxIndexBytes {
		return errTooLarge
	}
	return nil
}

func (t *treeReader) read(extent Extent) ([]byte, error) {
	if !t.holds(extent) {
		return nil, errors.New("it is truncated or damaged: a directory lies past its end")
	}
	if err := t.spend(extent.Length); err != nil {
		return nil, err
	}
	content := make([]byte, extent.Length)
	_, err := io.ReadFull(io.NewSectionReader(t.source, extent.Offset, extent.Length), content)
	return content, err
}

func (t *treeReader) readDirectory(dir string, extent Extent) error {
	if t.visited[extent.Offset] {
		return fmt.Errorf("it is damaged: directory %q occurs twice", dir)
	}
	t.visited[extent.Offset] = true
	content, err := t.read(extent)
	if err != nil {
		return err
	}
	records, err := parseRecords(content)
	if err != nil {
		return err
	}
	for len(records) > 0 {
		count := 1
		for ; records[count-1].flags&moreExtentsFlag != 0; count++ {
			if count == len(records) || records[count].identifier != records[0].identifier {
				return fmt.Errorf("it is damaged: a file in %q lacks its last extent", dir)
			}
		}
		if err := t.add(dir, records[:count]); err != nil {
			return err
		}
		records = records[count:]
	}
	return nil
}

// add indexes the records of one directory entry.
func (t *treeReader) add(dir string, records []record) error {
	entry, err := t.readRockRidge(records[0])
	if err != nil {
		return err
	}
	if entry.name == "" || entry.name == "." || entry.name == ".." || strings.ContainsAny(entry.name, "/\x00") {
		return fmt.Errorf("it is damaged: %q in %q is not a file name", entry.name, dir)
	}
	name := path.Join(dir, entry.name)
	if len(name) > maxPathLength {
		return fmt.Errorf("it is damaged: a path is longer than %d bytes", maxPathLength)
	}
	if err := t.spend(int64(len(name))); err != nil {
		return err
	}
	switch {
	case path.IsAbs(entry.link):
		t.image.links[name] = path.Clean(entry.link)
	case entry.link != "":
		t.image.links[name] = path.Join(dir, entry.link)
	case records[0].flags&directoryFlag != 0:
		return t.readDirectory(name, records[0].extent)
	case entry.compressed || records[0].interleaved:
		return fmt.Errorf("it stores %q compressed or interleaved, which is not supported", name)
	default:
		var file File
		for _, part := range records {
			if !t.holds(part.extent) {
				return fmt.Errorf("it is truncated or damaged: %q lies past its end", name)
			}
			file.extents = append(file.extents, part.extent)
			file.Size += part.extent.Length
		}
		t.image.files[name] = file
	}
	return nil
}
