package embedded

import (
	"encoding/binary"
	"hash/crc32"
)

// A record is: length, payload, CRC-32 of both, length again, newline. The second length lets a file
// be read backward. A payload is a run of commands, each a count and that many length-prefixed strings.
const (
	recordHead = 4
	recordTail = 4 + 4 + 1
)

var order = binary.LittleEndian

func appendRecord(b []byte, cmds ...command) []byte {
	start := len(b)
	b = order.AppendUint32(b, 0)
	for _, cmd := range cmds {
		b = binary.AppendUvarint(b, uint64(len(cmd)))
		for _, arg := range cmd {
			b = append(binary.AppendUvarint(b, uint64(len(arg))), arg...)
		}
	}
	length := uint32(len(b) - start - recordHead) //nolint:gosec // records are far below 4 GB
	order.PutUint32(b[start:], length)
	b = order.AppendUint32(b, crc32.ChecksumIEEE(b[start:]))
	return append(order.AppendUint32(b, length), '\n')
}

// cutRecord splits the first record from b, if it is sound.
func cutRecord(b []byte) (payload, rest []byte, ok bool) {
	if len(b) < recordHead {
		return nil, b, false
	}
	length := order.Uint32(b)
	end := recordHead + int64(length)
	if end+recordTail > int64(len(b)) {
		return nil, b, false
	}
	tail := b[end:]
	if order.Uint32(tail) != crc32.ChecksumIEEE(b[:end]) || order.Uint32(tail[4:]) != length || tail[8] != '\n' {
		return nil, b, false
	}
	return b[recordHead:end], tail[recordTail:], true
}

// lastRecordSize is the size that the record at the end of b claims. b must hold at least its tail.
func lastRecordSize(b []byte) int64 {
	return recordHead + int64(order.Uint32(b[len(b)-5:])) + recordTail
}

// cutField splits the first length-prefixed string from b.
func cutField(b []byte) (field, rest []byte, ok bool) {
	length, n := binary.Uvarint(b)
	if n <= 0 || length > uint64(len(b[n:])) {
		return nil, b, false
	}
	return b[n:][:length], b[n:][length:], true
}

// cutCommand splits the first command, of at least two strings, from a payload.
func cutCommand(b []byte) (cmd command, rest []byte, ok bool) {
	count, n := binary.Uvarint(b)
	if n <= 0 || count < 2 || count > uint64(len(b)) {
		return nil, b, false
	}
	cmd, rest = make(command, count), b[n:]
	for i := range cmd {
		var field []byte
		if field, rest, ok = cutField(rest); !ok {
			return nil, b, false
		}
		cmd[i] = string(field)
	}
	return cmd, rest, true
}
