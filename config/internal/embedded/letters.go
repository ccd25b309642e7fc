package embedded

import (
	"io"
	"slices"

	"github.com/alicebob/miniredis/v2/server"
)

// letters is the journal of a budget's dead letters. There can be very many, so each write ends with
// a record of the answers to ZCARD and HLEN, and counting them reads that record alone.
type letters struct {
	*journal
	counts []command // name, key and reply; set when they stand in for a load
}

func isCount(name string) bool { return name == "ZCARD" || name == "HLEN" }

func (l *letters) load(f *file, name string) error {
	l.counts = nil
	if isCount(name) {
		if err := f.backward(l.readCounts); err != nil || l.counts != nil {
			return err
		}
	}
	return l.journal.load(f, name)
}

func (l *letters) readCounts(_ int64, payload []byte) bool {
	for cmd, rest, ok := cutCommand(payload); ok && len(cmd) == 3 && isCount(cmd[0]); cmd, rest, ok = cutCommand(rest) {
		l.counts = append(l.counts, cmd)
	}
	return false
}

func (l *letters) serve(f *file, peer *server.Peer, cmd command) (bool, error) {
	if l.counts == nil {
		return l.journal.serve(f, peer, cmd)
	}
	if i := slices.IndexFunc(l.counts, func(c command) bool { return slices.Equal(c[:2], cmd) }); i >= 0 {
		peer.WriteRaw(l.counts[i][2])
	} else {
		peer.WriteInt(0)
	}
	return true, nil
}

func (l *letters) save(f *file) error {
	if len(l.unsaved) == 0 {
		return nil
	}
	var counts []command
	for key := range l.keys {
		if l.memory.Exists(key) {
			counts = append(counts, command{"ZCARD", key, l.ask(nil, "ZCARD", key)}, command{"HLEN", key, l.ask(nil, "HLEN", key)})
		}
	}
	last := appendRecord(nil, counts...)
	records := append(appendRecord(nil, l.unsaved...), last...)
	// The last letter to leave takes the text of all the earlier ones off the disk.
	if counts != nil && f.fits(records) {
		return l.saved(f, f.append(records))
	}
	return l.saved(f, f.rewrite(func(w io.Writer) error {
		if err := l.snapshot(w); err != nil {
			return err
		}
		_, err := w.Write(last)
		return err
	}))
}
