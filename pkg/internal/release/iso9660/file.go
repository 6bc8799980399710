package iso9660

import "io"

// Extent is a run of bytes in the image.
type Extent struct{ Offset, Length int64 }

// File is a regular file. One of 4 GiB or more has several extents.
type File struct {
	Size    int64
	extents []Extent
}

// Locate returns the runs of the image that hold a range of the file, cut off at the file's end.
func (f File) Locate(offset, length int64) []Extent {
	var runs []Extent
	for _, extent := range f.extents {
		if taken := min(extent.Length-offset, length); taken > 0 {
			runs = append(runs, Extent{Offset: extent.Offset + offset, Length: taken})
			length -= taken
		}
		offset = max(0, offset-extent.Length)
	}
	return runs
}

// Open reads the file out of the image that it was found in.
func (f File) Open(image io.ReaderAt) *io.SectionReader {
	return io.NewSectionReader(fileReader{file: f, image: image}, 0, f.Size)
}

type fileReader struct {
	file  File
	image io.ReaderAt
}

func (r fileReader) ReadAt(p []byte, offset int64) (int, error) {
	total := 0
	for _, run := range r.file.Locate(offset, int64(len(p))) {
		n, err := io.ReadFull(io.NewSectionReader(r.image, run.Offset, run.Length), p[total:total+int(run.Length)])
		total += n
		if err == io.EOF {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return total, err
		}
	}
	return total, nil
}
