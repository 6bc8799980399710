package iso9660

import (
	"encoding/binary"
	"strings"
)

const maxContinuations = 16

// Flags of a component of a symbolic link.
const (
	componentContinues = 0x01
	componentCurrent   = 0x02
	componentParent    = 0x04
	componentRoot      = 0x08
)

// rockRidge is what a record's extensions say about its entry.
type rockRidge struct {
	name       string
	link       string
	compressed bool
}

func (t *treeReader) readRockRidge(of record) (rockRidge, error) {
	var entry rockRidge
	area := of.systemUse
	for range maxContinuations {
		next := entry.parse(area)
		if next.Length == 0 {
			if entry.name == "" {
				entry.name = plainName(of.identifier)
			}
			return entry, nil
		}
		var err error
		if area, err = t.read(next); err != nil {
			return entry, err
		}
	}
	return entry, errBadRecord
}

// parse reads one area of fields, and returns the area in which they go on, if any.
func (r *rockRidge) parse(area []byte) (next Extent) {
	const headerSize = 4
	for len(area) >= headerSize && area[2] >= headerSize && int(area[2]) <= len(area) {
		signature, data := string(area[:2]), area[headerSize:area[2]]
		area = area[area[2]:]
		switch {
		case signature == "NM" && len(data) > 0 && len(r.name) <= maxPathLength:
			r.name += string(data[1:])
		case signature == "SL" && len(data) > 0:
			r.addLinkComponents(data[1:])
		case signature == "ZF":
			r.compressed = true
		case signature == "CE" && len(data) >= 24:
			number := func(at int) int64 { return int64(binary.LittleEndian.Uint32(data[at:])) }
			next = Extent{Offset: number(0)*blockSize + number(8), Length: number(16)}
		case signature == "ST":
			return next
		}
	}
	return next
}

func (r *rockRidge) addLinkComponents(data []byte) {
	for len(data) >= 2 && 2+int(data[1]) <= len(data) && len(r.link) <= maxPathLength {
		flags, text := data[0], string(data[2:2+int(data[1])])
		data = data[2+len(text):]
		switch {
		case flags&componentRoot != 0:
			r.link = "/"
		case flags&componentParent != 0:
			r.link += "../"
		case flags&componentCurrent != 0:
			r.link += "./"
		case flags&componentContinues != 0:
			r.link += text
		default:
			r.link += text + "/"
		}
	}
}

// plainName is how Linux shows an entry that has no Rock Ridge name.
func plainName(identifier string) string {
	name, _, _ := strings.Cut(identifier, ";")
	return strings.ToLower(strings.TrimSuffix(name, "."))
}
