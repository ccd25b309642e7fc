package embedded

import (
	"bufio"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

const (
	// replayer names the peer that replays a file, whose commands are not journalled again.
	replayer = "ratebudget-replay"
	// keptMessages is how many messages outlive a rewrite, for processes that have yet to look.
	keptMessages = 64
)

// journal keeps keys in miniredis, and in its file the commands that rebuild them: a record for each operation.
type journal struct {
	memory *miniredis.Miniredis
	server *server.Server

	keys       map[string]struct{} // every key that may be in memory
	generation int64
	offset     int64     // how much of the file is in memory
	unsaved    []command // the running operation's writes

	messages []message
	heard    int64 // the serial of the last message passed to this process's subscribers
	loaded   bool
}

type message struct {
	channel, text string
	serial        int64
}

func (m message) command() command {
	return command{"PUBLISH", m.channel, m.text, strconv.FormatInt(m.serial, 10)}
}

func (j *journal) load(f *file, _ string) error {
	if j.generation != f.Generation || j.offset == 0 || j.offset > f.End {
		j.forget()
	}
	if j.offset < f.End {
		peer := newReplayer(io.Discard)
		if err := f.forward(j.offset, func(payload []byte) bool { return j.replay(peer, payload) }); err != nil {
			j.forget()
			return err
		}
	}
	j.settle(f)
	return nil
}

func (j *journal) replay(peer *server.Peer, payload []byte) bool {
	for len(payload) > 0 {
		cmd, rest, ok := cutCommand(payload)
		switch {
		case ok && cmd[0] == "PUBLISH" && len(cmd) == 4:
			serial, _ := strconv.ParseInt(cmd[3], 10, 64)
			j.messages = append(j.messages, message{cmd[1], cmd[2], serial})
		case ok && (isWrite(cmd[0]) || cmd[0] == "DEL"):
			j.keys[cmd[1]] = struct{}{}
			j.server.Dispatch(peer, cmd)
		case ok && isCount(cmd[0]): // see [letters]
		default:
			return false
		}
		payload = rest
	}
	return true
}

// forget empties memory, so that the next load starts from the top of the file.
func (j *journal) forget() {
	for key := range j.keys {
		j.memory.Del(key)
	}
	clear(j.keys)
	j.offset, j.messages = headerSize, nil
}

// settle notes that memory matches the file, and passes on the messages that are new since the first load.
func (j *journal) settle(f *file) {
	j.generation, j.offset = f.Generation, f.End
	for _, m := range j.messages {
		if m.serial > j.heard && j.loaded {
			j.memory.Publish(m.channel, m.text)
		}
		j.heard = max(j.heard, m.serial)
	}
	j.messages = j.messages[max(0, len(j.messages)-keptMessages):]
	j.loaded = true
}

func (j *journal) serve(_ *file, peer *server.Peer, cmd command) (bool, error) {
	switch {
	case isRead(cmd[0]):
		return false, nil
	case isWrite(cmd[0]):
		j.keys[cmd[1]] = struct{}{}
		j.unsaved = append(j.unsaved, cmd)
		return false, nil
	case cmd[0] == "PUBLISH" && len(cmd) == 3:
		j.publish(cmd[1], cmd[2])
		peer.WriteInt(0) // nobody knows how many processes listen
		return true, nil
	}
	return refuse(peer, cmd[0]), nil
}

// publish holds a message back until its operation is saved.
func (j *journal) publish(channel, text string) {
	// Starting from the clock keeps serials rising when a file is deleted and made again.
	serial := max(time.Now().UnixNano(), j.heard+1)
	if n := len(j.messages); n > 0 {
		serial = max(serial, j.messages[n-1].serial+1)
	}
	m := message{channel, text, serial}
	j.messages = append(j.messages, m)
	j.unsaved = append(j.unsaved, m.command())
}

func (j *journal) count(_ *file, peer *server.Peer, name, key string) (bool, error) {
	found := j.ask(peer, name, key) == ":1\r\n"
	if found && name == "DEL" {
		j.unsaved = append(j.unsaved, command{name, key})
	}
	return found, nil
}

// ask runs a command unjournalled and returns its raw reply. Inside a script it needs the calling
// peer, whose context says that miniredis is locked already.
func (j *journal) ask(caller *server.Peer, cmd ...string) string {
	var reply strings.Builder
	peer := newReplayer(&reply)
	if caller != nil {
		peer.Ctx = caller.Ctx
	}
	j.server.Dispatch(peer, cmd)
	peer.Flush()
	return reply.String()
}

func newReplayer(replies io.Writer) *server.Peer {
	peer := server.NewPeer(bufio.NewWriterSize(replies, 64))
	peer.ClientName = replayer
	return peer
}

func (j *journal) save(f *file) error {
	if len(j.unsaved) == 0 {
		return nil
	}
	if record := appendRecord(nil, j.unsaved...); f.fits(record) {
		return j.saved(f, f.append(record))
	}
	return j.saved(f, f.rewrite(j.snapshot))
}

// saved takes the outcome of a save. After a failure, memory is rebuilt from the file.
func (j *journal) saved(f *file, err error) error {
	j.unsaved = nil
	if err != nil {
		j.forget()
		return err
	}
	j.settle(f)
	return nil
}

// snapshot writes the fewest commands that rebuild the keys, in records of about a block.
func (j *journal) snapshot(w io.Writer) error {
	out := bufio.NewWriterSize(w, blockSize)
	var record []byte
	emit := func(cmd command) {
		record = appendRecord(record[:0], cmd)
		_, _ = out.Write(record) // Flush reports it
	}
	for key := range j.keys {
		if err := j.dump(key, emit); err != nil {
			return err
		}
	}
	for _, m := range j.messages {
		emit(m.command())
	}
	return out.Flush()
}

func (j *journal) dump(key string, emit func(command)) error {
	b := batch{cmd: command{"", key}, emit: emit}
	defer b.flush()
	switch j.memory.Type(key) {
	case "hash":
		fields, err := j.memory.HKeys(key)
		for _, field := range fields {
			b.add("HSET", field, j.memory.HGet(key, field))
		}
		return err
	case "zset":
		scores, err := j.memory.SortedSet(key)
		for member, score := range scores {
			b.add("ZADD", strconv.FormatFloat(score, 'f', -1, 64), member)
		}
		return err
	case "set":
		members, err := j.memory.Members(key)
		for _, member := range members {
			b.add("SADD", member)
		}
		return err
	}
	return nil
}

// batch gathers the elements of one key into commands of about a block.
type batch struct {
	cmd  command
	size int
	emit func(command)
}

func (b *batch) add(name string, args ...string) {
	b.cmd[0] = name
	b.cmd = append(b.cmd, args...)
	for _, arg := range args {
		b.size += 1 + len(arg)
	}
	if b.size >= blockSize {
		b.flush()
	}
}

func (b *batch) flush() {
	if b.size > 0 {
		b.emit(b.cmd)
		b.cmd, b.size = b.cmd[:2], 0
	}
}
