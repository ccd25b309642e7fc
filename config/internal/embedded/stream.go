package embedded

import (
	"cmp"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alicebob/miniredis/v2/server"
)

// stream serves a log straight from the end of its file, so that neither an append nor a look at
// the newest entries costs more as it grows. Each record is an [entry].
type stream struct{}

// entry is stored as its id and the stream's length once it was added, followed by its fields.
type entry struct {
	id     entryID
	length int64
	fields []byte // names and values, encoded as a command
	offset int64
}

type entryID struct{ ms, seq uint64 }

func (id entryID) String() string {
	return strconv.FormatUint(id.ms, 10) + "-" + strconv.FormatUint(id.seq, 10)
}

func (id entryID) compare(other entryID) int {
	return cmp.Or(cmp.Compare(id.ms, other.ms), cmp.Compare(id.seq, other.seq))
}

// parseID reads "ms-seq", or "ms" with the given seq.
func parseID(text string, seq uint64) (entryID, bool) {
	first, second, both := strings.Cut(text, "-")
	ms, err := strconv.ParseUint(first, 10, 64)
	if both && err == nil {
		seq, err = strconv.ParseUint(second, 10, 64)
	}
	return entryID{ms, seq}, err == nil
}

func parseEntry(offset int64, payload []byte) (entry, bool) {
	head, fields, ok := cutCommand(payload)
	if !ok {
		return entry{}, false
	}
	id, ok := parseID(head[0], 0)
	length, err := strconv.ParseInt(head[1], 10, 64)
	return entry{id, length, fields, offset}, ok && err == nil
}

// entries visits those that have not been trimmed, newest first, for as long as visit returns true.
func entries(f *file, visit func(entry) bool) error {
	var bad error
	left := int64(math.MaxInt64)
	err := f.backward(func(offset int64, payload []byte) bool {
		e, ok := parseEntry(offset, payload)
		if !ok {
			bad = f.badRecord(offset)
			return false
		}
		if offset+recordHead+int64(len(payload))+recordTail == f.End {
			left = e.length
		}
		left--
		return visit(e) && left > 0
	})
	return cmp.Or(err, bad)
}

// newest returns the zero entry for an empty stream.
func newest(f *file) (last entry, err error) {
	err = entries(f, func(e entry) bool {
		last = e
		return false
	})
	return last, err
}

func (stream) load(*file, string) error { return nil }

func (stream) save(*file) error { return nil }

func (stream) count(f *file, _ *server.Peer, name, _ string) (bool, error) {
	found := f.End > headerSize
	if found && name == "DEL" {
		return true, f.rewrite(func(io.Writer) error { return nil })
	}
	return found, nil
}

func (stream) serve(f *file, peer *server.Peer, cmd command) (bool, error) {
	switch name, args := cmd[0], cmd[2:]; name {
	case "XLEN":
		last, err := newest(f)
		if err == nil {
			peer.WriteInt64(last.length)
		}
		return true, err
	case "XADD":
		if limit, fields, ok := parseAdd(args); ok {
			id, err := addEntry(f, limit, fields)
			if err == nil {
				peer.WriteBulk(id.String())
			}
			return true, err
		}
	case "XRANGE", "XREVRANGE":
		if q, ok := parseQuery(args, name == "XREVRANGE"); ok {
			return true, q.answer(f, peer)
		}
	}
	return refuse(peer, cmd[0]), nil
}

// parseAdd reads "[MAXLEN [~|=] n] * name value...".
func parseAdd(args []string) (limit int64, fields []string, ok bool) {
	limit = math.MaxInt64
	if len(args) > 2 && strings.EqualFold(args[0], "MAXLEN") {
		if args[1] == "~" || args[1] == "=" {
			args = args[1:]
		}
		limit, _ = strconv.ParseInt(args[1], 10, 64)
		args = args[2:]
	}
	if limit < 1 || len(args) < 3 || len(args)%2 == 0 || args[0] != "*" {
		return 0, nil, false
	}
	return limit, args[1:], true
}

func addEntry(f *file, limit int64, fields []string) (entryID, error) {
	last, err := newest(f)
	if err != nil {
		return entryID{}, err
	}
	id := entryID{ms: uint64(max(time.Now().UnixMilli(), 0))}
	if id.ms <= last.id.ms {
		id = entryID{last.id.ms, last.id.seq + 1}
	}
	length := min(last.length+1, limit)
	record := appendRecord(nil, command{id.String(), strconv.FormatInt(length, 10)}, fields)
	if f.fits(record) {
		return id, f.append(record)
	}
	start := f.End
	if err := entries(f, func(e entry) bool {
		start = e.offset
		return true
	}); err != nil {
		return id, err
	}
	return id, f.rewrite(func(w io.Writer) error {
		if start < f.End {
			if _, err := io.Copy(w, io.NewSectionReader(f.handle, start, f.End-start)); err != nil {
				return err
			}
		}
		_, err := w.Write(record)
		return err
	})
}

// query is the arguments of XRANGE or XREVRANGE.
type query struct {
	low, high bound
	count     int
	reverse   bool
}

type bound struct {
	id        entryID
	exclusive bool
}

// excludes reports whether id lies past the bound: below it for side -1, above it for side 1.
func (b bound) excludes(id entryID, side int) bool {
	position := id.compare(b.id)
	return position == side || position == 0 && b.exclusive
}

func parseBound(text string, seq uint64) (bound, bool) {
	switch text {
	case "-":
		return bound{}, true
	case "+":
		return bound{id: entryID{math.MaxUint64, math.MaxUint64}}, true
	}
	text, exclusive := strings.CutPrefix(text, "(")
	id, ok := parseID(text, seq)
	return bound{id, exclusive}, ok
}

func parseQuery(args []string, reverse bool) (query, bool) {
	count := math.MaxInt
	if len(args) == 4 && strings.EqualFold(args[2], "COUNT") {
		count, _ = strconv.Atoi(args[3])
		args = args[:2]
	}
	if len(args) != 2 || count < 1 {
		return query{}, false
	}
	from, to := args[0], args[1]
	if reverse {
		from, to = to, from
	}
	low, lowOK := parseBound(from, 0)
	high, highOK := parseBound(to, math.MaxUint64)
	return query{low, high, count, reverse}, lowOK && highOK
}

func (q query) answer(f *file, peer *server.Peer) error {
	var found []entry
	if err := entries(f, func(e entry) bool {
		if q.low.excludes(e.id, -1) {
			return false
		}
		if !q.high.excludes(e.id, 1) {
			found = append(found, e)
			found = found[max(0, len(found)-q.count):]
		}
		return !q.reverse || len(found) < q.count
	}); err != nil {
		return err
	}
	if !q.reverse {
		slices.Reverse(found)
	}
	peer.WriteLen(len(found))
	for _, e := range found {
		fields, _, _ := cutCommand(e.fields) // its record passed the checksum
		peer.WriteLen(2)
		peer.WriteBulk(e.id.String())
		peer.WriteStrings(fields)
	}
	return nil
}
