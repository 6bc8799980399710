package iso

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// The layout: system area, descriptors, the two path tables, then directories and files.
const (
	blockSize       = 2048
	descriptorBlock = 16
	pathTableBlock  = 18
	// longestName leaves a directory record, whose length is one byte, room for the rest.
	longestName = 160
)

// entry is a file or a directory of an image.
type entry struct {
	// name is the Rock Ridge name. The ISO 9660 identifier is only a number.
	name, identifier string
	parent           *entry
	children         []*entry
	directory        bool
	content          []byte
	// number is a directory's place in the path table.
	number, block int
}

// master gives an ISO 9660 image with Rock Ridge names. go-diskfs could make one, but requires a
// newer logrus than Harvester's, which embedding this module would then raise.
func master(files tree) ([]byte, error) {
	entries, err := arrange(files)
	if err != nil {
		return nil, err
	}
	// No size depends on a position, so the first round measures and the second fills in.
	tableSize := len(pathTable(entries, binary.LittleEndian))
	secondTable := pathTableBlock + blocks(tableSize)
	next := secondTable + blocks(tableSize)
	for _, e := range entries {
		if e.directory {
			e.content = e.listing()
		}
		e.block, next = next, next+blocks(len(e.content))
	}
	image := make([]byte, next*blockSize)
	for _, e := range entries {
		if e.directory {
			e.content = e.listing()
		}
		copy(image[e.block*blockSize:], e.content)
	}
	copy(image[pathTableBlock*blockSize:], pathTable(entries, binary.LittleEndian))
	copy(image[secondTable*blockSize:], pathTable(entries, binary.BigEndian))

	descriptor := image[descriptorBlock*blockSize:]
	copy(descriptor, fmt.Sprintf("\x01CD001\x01\x00%32s%-32s", "", "COS_LIVE"))
	copy(descriptor[80:], both32(next))
	copy(descriptor[120:], slices.Concat(both16(1), both16(1), both16(blockSize), both32(tableSize)))
	binary.LittleEndian.PutUint32(descriptor[140:], pathTableBlock)
	binary.BigEndian.PutUint32(descriptor[148:], uint32(secondTable))
	copy(descriptor[156:], entries[0].record("\x00", nil))
	descriptor[881] = 1
	copy(descriptor[blockSize:], "\xffCD001\x01")
	return image, nil
}

// arrange lists the root and all below it, level by level, as the path table must be.
func arrange(files tree) ([]*entry, error) {
	root := &entry{identifier: "\x00", directory: true}
	root.parent = root
	known := map[string]*entry{".": root}
	var add func(name string) *entry
	add = func(name string) *entry {
		if known[name] == nil {
			parent := add(path.Dir(name))
			content, isFile := files[name]
			known[name] = &entry{name: path.Base(name), identifier: fmt.Sprintf("%06d", len(parent.children)), parent: parent, directory: !isFile, content: content}
			if isFile {
				known[name].identifier += ".;1"
			}
			parent.children = append(parent.children, known[name])
		}
		return known[name]
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if name != path.Clean(name) || path.IsAbs(name) || slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return len(part) > longestName }) {
			return nil, fmt.Errorf("%q cannot be a file of an image", name)
		}
		add(name)
	}
	entries := []*entry{root}
	for i, directories := 0, 0; i < len(entries); i++ {
		if entries[i].directory {
			directories++
			entries[i].number = directories
		}
		entries = append(entries, entries[i].children...)
	}
	return entries, nil
}

// listing gives a directory's records, of which none may cross the end of a block.
func (e *entry) listing() []byte {
	own := e.attributes()
	if e.parent == e {
		own = slices.Concat(systemUse("SP", []byte{0xbe, 0xef, 0}), own, systemUse("ER", []byte("\x0a\x00\x00\x01RRIP_1991A")))
	}
	listing := slices.Concat(e.record("\x00", own), e.parent.record("\x01", e.parent.attributes()))
	for _, child := range e.children {
		record := child.record(child.identifier, slices.Concat(child.attributes(), systemUse("NM", []byte("\x00"+child.name))))
		if len(listing)%blockSize+len(record) > blockSize {
			listing = padded(listing, blockSize)
		}
		listing = append(listing, record...)
	}
	return padded(listing, blockSize)
}

func (e *entry) record(identifier string, extensions []byte) []byte {
	var flags byte
	if e.directory {
		flags = 2
	}
	date := []byte{125, 1, 1, 0, 0, 0, 0}
	header := slices.Concat([]byte{0, 0}, both32(e.block), both32(len(e.content)), date, []byte{flags, 0, 0}, both16(1), []byte{byte(len(identifier))}, []byte(identifier))
	record := padded(append(padded(header, 2), extensions...), 2)
	record[0] = byte(len(record))
	return record
}

// attributes are the mode, the number of links, and root as owner and group.
func (e *entry) attributes() []byte {
	mode := 0o100644
	if e.directory {
		mode = 0o040755
	}
	return systemUse("PX", slices.Concat(both32(mode), both32(1), both32(0), both32(0)))
}

func systemUse(signature string, data []byte) []byte {
	return slices.Concat([]byte(signature), []byte{byte(4 + len(data)), 1}, data)
}

func pathTable(entries []*entry, order binary.AppendByteOrder) (table []byte) {
	for _, e := range entries {
		if e.directory {
			table = order.AppendUint32(append(table, byte(len(e.identifier)), 0), uint32(e.block))
			table = padded(append(order.AppendUint16(table, uint16(e.parent.number)), e.identifier...), 2)
		}
	}
	return table
}

func blocks(size int) int { return (size + blockSize - 1) / blockSize }

func padded(content []byte, unit int) []byte {
	return append(content, bytes.Repeat([]byte{0}, (unit-len(content)%unit)%unit)...)
}

func both16(n int) []byte {
	return binary.BigEndian.AppendUint16(binary.LittleEndian.AppendUint16(nil, uint16(n)), uint16(n))
}

func both32(n int) []byte {
	return binary.BigEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, uint32(n)), uint32(n))
}
