package preset

import (
	"bytes"

	"github.com/tidwall/gjson"
)

// maxLine is the longest line that is kept whole. A longer one, such as the
// event that repeats a whole response, goes through the finder in pieces.
const maxLine = 64 << 10

// events follows a stream of server-sent events. It works by lines, as every
// provider puts an event's JSON on one.
type events struct {
	finder finder
	final  bool   // the upstream has said that it is finished
	failed []byte // the first error event

	pieces, text int64 // of generated output, and its bytes
	covered      int64 // the pieces that came before the latest usage

	line     []byte // the start of a line whose end has not come
	overlong bool   // the current line is past maxLine

	// When the client did not ask for the usage chunk, what it should get collects in out.
	strips   bool
	stripped bool // the last line was that chunk, so its blank line goes too
	out      bytes.Buffer
}

func (s *events) write(b []byte) {
	for len(b) > 0 {
		n := bytes.IndexByte(b, '\n') + 1
		ends := n > 0
		if !ends {
			n = len(b)
		}
		switch part := b[:n]; {
		case s.overlong || len(s.line)+n > maxLine:
			s.writeOverlong(part, ends)
		case ends && len(s.line) == 0:
			s.readLine(part)
		case ends:
			s.line = append(s.line, part...)
			s.flush()
		default:
			s.line = append(s.line, part...)
		}
		b = b[n:]
	}
}

// flush reads the line that is being kept, whether or not it has ended.
func (s *events) flush() {
	if len(s.line) > 0 {
		s.readLine(s.line)
		s.line = s.line[:0]
	}
}

func (s *events) writeOverlong(part []byte, ends bool) {
	if !s.overlong {
		s.finder.restart()
	}
	for _, b := range [...][]byte{s.line, part} {
		s.finder.write(b)
		s.pass(b)
	}
	s.line, s.overlong, s.stripped = s.line[:0], !ends, false
	if ends {
		s.fail(s.finder.failure)
		if s.finder.usageSeen && s.finder.usageIn == inResponse {
			s.final, s.covered = true, s.pieces
		}
	}
}

func (s *events) readLine(line []byte) {
	if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
		if s.stripped = s.readData(bytes.TrimSpace(data)) && s.strips; s.stripped {
			return
		}
	} else if s.stripped && len(bytes.TrimSpace(line)) == 0 {
		s.stripped = false
		return
	}
	s.pass(line)
}

func (s *events) pass(b []byte) {
	if s.strips {
		s.out.Write(b)
	}
}

// readData takes in one event, and reports whether it holds nothing but usage.
func (s *events) readData(data []byte) (onlyUsage bool) {
	if string(data) == "[DONE]" {
		s.final = true
		return false
	}
	seen := s.skim(data)
	if !seen.usage && !seen.failure {
		return false
	}
	f := &s.finder
	f.restart()
	f.write(data)
	if seen.failure && (gjson.GetBytes(data, "error").Type != gjson.Null || gjson.GetBytes(data, "type").Str == "error") {
		s.fail(bytes.Clone(data))
		return false
	}
	s.fail(f.failure)
	if !f.usageSeen || f.usageIn == inMessage {
		return false
	}
	s.covered = s.pieces
	// Gemini and some compatible APIs send a running count with every chunk.
	if f.usageIn == inResponse || seen.finish || !seen.choice {
		s.final = true
	}
	return f.usageIn == inRoot && !seen.choice
}

func (s *events) fail(event []byte) {
	if s.failed == nil {
		s.failed = event
	}
}

// hasFinalUsage reports whether the usage accounts for the whole response.
func (s *events) hasFinalUsage() bool {
	return s.final && s.covered == s.pieces && s.finder.usage.known()
}

// signs are what an event may hold, judging by its keys at any depth.
type signs struct{ usage, failure, choice, finish bool }

// skim counts the output in an event and notes what else it may hold, without
// parsing it: it hops from colon to colon and looks at the key before each.
// Quotes inside a string are escaped, so the model's words never pass for a key.
func (s *events) skim(data []byte) (seen signs) {
	for i := 0; ; {
		n := bytes.IndexByte(data[i:], ':')
		if n < 0 {
			return seen
		}
		role := roleOf(data[i : i+n])
		if i += n + 1; role == noRole {
			continue
		}
		if i = skipSpace(data, i); i == len(data) {
			return seen
		}
		switch first := data[i]; {
		case first == 'n': // null
		case role == textRole && first == '"':
			end := stringEnd(data, i+1)
			s.pieces, s.text, i = s.pieces+1, s.text+int64(end-i-2), end
		case role == usageRole:
			seen.usage = true
		case role == errorRole, role == typeRole && bytes.HasPrefix(data[i:], []byte(`"error"`)):
			seen.failure = true
		case role == choicesRole:
			next := skipSpace(data, i+1)
			seen.choice = seen.choice || next < len(data) && data[next] != ']'
		case role == finishRole:
			seen.finish = true
		}
	}
}

// role is what a key means to skim.
type role int

const (
	noRole role = iota
	textRole
	usageRole
	errorRole
	typeRole
	choicesRole
	finishRole
)

// roleOf knows a key by the last four letters of b, which must end in its
// closing quote. A namesake costs a needless parse, or counts a little extra output.
func roleOf(b []byte) role {
	n := len(b) - 1
	if n < 4 || b[n] != '"' {
		return noRole
	}
	switch string(b[n-4 : n]) {
	case "tent", "text", "elta", "ents", "json", "king", "ning": // content, text, delta, arguments, partial_json, thinking, reasoning
		return textRole
	case "sage", "data": // usage, usageMetadata
		return usageRole
	case "rror":
		return errorRole
	case "type":
		return typeRole
	case "ices", "ates": // choices, candidates
		return choicesRole
	case "ason": // finish_reason, finishReason
		return finishRole
	}
	return noRole
}

// streamed estimates the output tokens that have passed, and adds a quarter for
// those that the upstream made but never delivered.
func (s *events) streamed() int64 {
	n := max(s.pieces, s.text/bytesPerToken)
	return n + (n+3)/4
}
