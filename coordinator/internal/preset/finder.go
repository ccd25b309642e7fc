package preset

const (
	maxKey    = 16       // longer than any key that the finder looks for
	maxObject = 16 << 10 // a longer usage or error object is ignored
)

// holder says which object a usage or an error was found in.
type holder int

const (
	inRoot     holder = iota
	inMessage         // Anthropic's message_start
	inResponse        // a Responses event, or Groq's last chunk
	elsewhere         // the model's own words, such as a tool's arguments
)

// A finder picks the usage and error objects out of JSON that arrives in
// pieces, and keeps nothing else, however long the document is.
type finder struct {
	usage     usage
	usageSeen bool   // in this document
	usageIn   holder // and where
	failure   []byte // the first error object

	depth    int // of braces only: Gemini streams a list of responses
	lists    int // open brackets outside any brace
	holder   holder
	inString bool
	escaped  bool
	key      []byte // the start of the latest string

	object      []byte // the object being collected
	objectDepth int    // the depth outside it, or zero
	objectIsErr bool
}

// restart readies f for another document, whose usage will update this one's.
func (f *finder) restart() {
	*f = finder{usage: f.usage, key: f.key[:0], object: f.object[:0]}
}

// complete reports whether the document has ended.
func (f *finder) complete() bool { return f.depth == 0 && f.lists == 0 }

func (f *finder) write(b []byte) {
	from := 0 // where the object being collected starts in b
	for i := 0; i < len(b); i++ {
		if f.inString {
			i = f.skipString(b, i)
			continue
		}
		switch b[i] {
		case '"':
			f.inString, f.key = true, f.key[:0]
		case '{':
			if f.open() {
				from = i
			}
		case '}':
			if f.depth--; f.objectDepth > 0 && f.depth == f.objectDepth {
				f.object = appendUpTo(f.object, b[from:i+1], maxObject)
				f.found()
			}
		case '[':
			f.key = f.key[:0] // the objects in a list have no key
			if f.depth == 0 {
				f.lists++
			}
		case ']':
			if f.depth == 0 {
				f.lists--
			}
		}
	}
	if f.objectDepth > 0 {
		f.object = appendUpTo(f.object, b[from:], maxObject)
	}
}

// skipString returns the index of the last byte in b of the string that covers i.
func (f *finder) skipString(b []byte, i int) int {
	from := i
	if f.escaped {
		i++
	}
	end := closingQuote(b, i)
	if end < 0 {
		f.key, f.escaped = appendUpTo(f.key, b[from:], maxKey), endsInEscape(b[i:])
		return len(b) - 1
	}
	f.key, f.escaped, f.inString = appendUpTo(f.key, b[from:end], maxKey), false, false
	return end
}

// open enters an object, and reports whether it is one to collect.
func (f *finder) open() bool {
	outside, key := f.depth, f.key
	f.depth, f.key = f.depth+1, f.key[:0]
	if outside == 1 {
		f.holder = holderNamed(key)
	}
	if f.objectDepth > 0 || outside != 1 && (outside != 2 || f.holder == elsewhere) {
		return false
	}
	switch string(key) {
	case "usage", "usageMetadata", "error":
		f.object, f.objectDepth, f.objectIsErr = f.object[:0], outside, string(key) == "error"
		return true
	}
	return false
}

func holderNamed(key []byte) holder {
	switch string(key) {
	case "message":
		return inMessage
	case "response", "x_groq":
		return inResponse
	}
	return elsewhere
}

func (f *finder) found() {
	in := f.holder
	if f.objectDepth == 1 {
		in = inRoot
	}
	f.objectDepth = 0
	switch {
	case len(f.object) == maxObject:
	case !f.objectIsErr:
		f.usage.update(f.object)
		f.usageSeen, f.usageIn = true, in
	case f.failure == nil:
		f.failure = append(append([]byte(`{"error":`), f.object...), '}')
	}
}

func appendUpTo(to, b []byte, limit int) []byte {
	return append(to, b[:min(len(b), limit-len(to))]...)
}
