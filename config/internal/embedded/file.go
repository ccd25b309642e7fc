package embedded

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
)

const (
	dirMode  = 0o700
	fileMode = 0o600

	formatVersion = 1
	magic         = "ratebudget store "
	firstLine     = magic + "1\n"
	headerSize    = int64(len(firstLine)) + 4*8 + 4

	// minRoom is the least space left for appends. It trades rewrites against what a new process replays.
	minRoom = 48 << 10
	// blockSize is how much is read at a time.
	blockSize = 64 << 10
)

// header follows the first line, and is followed by its CRC-32. Writing it commits an append.
type header struct {
	Generation int64 // random, and new with each rewrite
	End        int64 // of the last committed record
	Synced     int64 // everything before it has reached the disk
	Size       int64 // of the file, fixed by the rewrite: a shorter file is damage, never a crash
}

func (h header) encode() []byte {
	b, _ := binary.Append([]byte(firstLine), order, h) // fails only for types of no fixed size
	return order.AppendUint32(b, crc32.ChecksumIEEE(b))
}

// file is a header and a run of records. Committed bytes never change: records are appended while
// there is room, and then the file is replaced. A file that does not exist is empty.
type file struct {
	path    string
	holds   string
	durable bool // sync every write

	header
	handle *os.File
}

// fileError is a fault that waiting will not cure.
type fileError string

func (e fileError) Error() string { return string(e) }

// Permanent tells the error from an outage.
func (fileError) Permanent() bool { return true }

func (f *file) damaged(why string) error {
	return fileError(fmt.Sprintf("%s is damaged (%s): restore it from a backup, or delete it to start again without %s", f.path, why, f.holds))
}

func (f *file) badRecord(offset int64) error {
	return f.damaged(fmt.Sprintf("bad record near byte %d", offset))
}

// open reads the header. Files are open only during an operation, so a replaced one is always noticed.
func (f *file) open() error {
	f.close()
	f.header = header{End: headerSize}
	handle, err := openShared(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	f.handle = handle
	if err := f.readHeader(); err != nil {
		return err
	}
	return f.dropLostTail()
}

// openShared opens a file so that another process can replace it meanwhile, which on Windows takes an [os.Root].
func openShared(path string) (*os.File, error) {
	if runtime.GOOS != "windows" {
		return os.OpenFile(path, os.O_RDWR, 0) //nolint:gosec // the user's own state
	}
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	return root.OpenFile(filepath.Base(path), os.O_RDWR, 0)
}

func (f *file) close() {
	if f.handle != nil {
		_ = f.handle.Close()
		f.handle = nil
	}
}

func (f *file) readHeader() error {
	b := make([]byte, headerSize)
	if _, err := f.handle.ReadAt(b, 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	line, _, _ := bytes.Cut(b, []byte("\n"))
	number, ours := bytes.CutPrefix(line, []byte(magic))
	if version, _ := strconv.Atoi(string(number)); ours && version > formatVersion {
		return fileError(fmt.Sprintf("%s is in format %d, and this ratebudget reads format %d: upgrade ratebudget", f.path, version, formatVersion))
	}
	if _, err := binary.Decode(b[len(firstLine):], order, &f.header); err != nil || !bytes.Equal(b, f.encode()) {
		return f.damaged("bad header")
	}
	size, err := f.handle.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if size != f.Size || f.Synced < headerSize || f.End < f.Synced || f.Size < f.End {
		return f.damaged(fmt.Sprintf("%d bytes long instead of %d", size, f.Size))
	}
	return nil
}

// dropLostTail handles a power cut that kept the header but not the last records, which then read as zeros.
func (f *file) dropLostTail() error {
	if f.End == f.Synced {
		return nil
	}
	if last, err := f.read(f.End-1, f.End); err != nil || last[0] != 0 {
		return err
	}
	rest, err := f.read(f.Synced, f.End)
	if err != nil {
		return err
	}
	for ok := true; ok; {
		_, rest, ok = cutRecord(rest)
	}
	f.End -= int64(len(rest))
	f.Size = f.End // no room, so the next write replaces the file
	return nil
}

func (f *file) read(from, to int64) ([]byte, error) {
	b := make([]byte, to-from)
	if from == to {
		return b, nil
	}
	_, err := f.handle.ReadAt(b, from)
	return b, err
}

// forward visits the payload of each record from an offset on. visit reports whether it made sense.
func (f *file) forward(from int64, visit func(payload []byte) bool) error {
	for need := int64(0); from < f.End; {
		b, err := f.read(from, min(from+max(need, blockSize), f.End))
		if err != nil {
			return err
		}
		for payload, rest, ok := cutRecord(b); ok; payload, rest, ok = cutRecord(b) {
			if !visit(payload) {
				return f.badRecord(from)
			}
			from += int64(len(b) - len(rest))
			b = rest
		}
		// What is left must be the start of a record that the block cut short.
		need = recordHead
		if len(b) >= recordHead {
			need += int64(order.Uint32(b)) + recordTail
		}
		if len(b) > 0 && (need <= int64(len(b)) || from+need > f.End) {
			return f.badRecord(from)
		}
	}
	return nil
}

// backward visits the offset and payload of each record, newest first, for as long as visit returns true.
func (f *file) backward(visit func(offset int64, payload []byte) bool) error {
	var b []byte // the bytes just before end
	end, block := f.End, int64(1<<10)
	fill := func(need int64) (err error) {
		if need > end-headerSize {
			return f.badRecord(end)
		}
		if need > int64(len(b)) {
			b, err = f.read(max(end-max(need, block), headerSize), end)
			block = blockSize
		}
		return err
	}
	for end > headerSize {
		if err := fill(recordTail); err != nil {
			return err
		}
		size := lastRecordSize(b)
		if err := fill(size); err != nil {
			return err
		}
		start := int64(len(b)) - size
		payload, rest, ok := cutRecord(b[start:])
		if !ok || len(rest) > 0 {
			return f.badRecord(end)
		}
		b, end = b[:start], end-size
		if !visit(end, payload) {
			break
		}
	}
	return nil
}

func (f *file) fits(record []byte) bool { return f.End+int64(len(record)) <= f.Size }

// append adds a record that fits. Until the header is written, nobody sees any of it.
func (f *file) append(record []byte) error {
	next := f.header
	next.End += int64(len(record))
	if f.durable {
		next.Synced = next.End
	}
	if err := f.write(record, f.End); err != nil {
		return err
	}
	if err := f.write(next.encode(), 0); err != nil {
		return err
	}
	f.header = next
	return nil
}

func (f *file) write(b []byte, offset int64) error {
	if _, err := f.handle.WriteAt(b, offset); err != nil || !f.durable {
		return err
	}
	return f.handle.Sync()
}

// rewrite atomically replaces the file with the records that fill writes, and as much room again.
func (f *file) rewrite(fill func(io.Writer) error) error {
	root, err := os.OpenRoot(filepath.Dir(f.path))
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	name := filepath.Base(f.path)
	draft := name + ".new"
	_ = root.Remove(draft) // left by a process that was killed
	out, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return fmt.Errorf("writing %s: %w", f.path, err)
	}
	if err = errors.Join(writeWhole(out, fill), out.Close()); err == nil {
		f.close()
		err = root.Rename(draft, name)
	}
	if err != nil {
		_ = root.Remove(draft)
		return err
	}
	if f.durable {
		syncDir(root)
	}
	return f.open()
}

func writeWhole(out *os.File, fill func(io.Writer) error) error {
	records := io.NewOffsetWriter(out, headerSize)
	if err := fill(records); err != nil {
		return err
	}
	length, err := records.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	end := headerSize + length
	h := header{Generation: rand.Int64(), End: end, Synced: end, Size: end + max(length, minRoom)} //nolint:gosec // not a secret
	if _, err := out.WriteAt(h.encode(), 0); err != nil {
		return err
	}
	if err := out.Truncate(h.Size); err != nil {
		return err
	}
	return out.Sync()
}

// syncDir makes a rename durable on the systems that can sync a folder.
func syncDir(root *os.Root) {
	if dir, err := root.Open("."); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}
