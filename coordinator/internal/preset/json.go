package preset

import (
	"bytes"

	"github.com/tidwall/gjson"

	"github.com/ratebudget/ratebudget/bucket"
)

// closingQuote returns the index of the first quote at or after from that is
// not escaped, or -1. The byte at from must not itself be escaped.
func closingQuote(b []byte, from int) int {
	for i := from; ; i++ {
		n := bytes.IndexByte(b[i:], '"')
		if n < 0 {
			return -1
		}
		if i += n; !endsInEscape(b[from:i]) {
			return i
		}
	}
}

// endsInEscape reports whether b ends in an odd number of backslashes.
func endsInEscape(b []byte) bool {
	odd := false
	for i := len(b) - 1; i >= 0 && b[i] == '\\'; i-- {
		odd = !odd
	}
	return odd
}

// stringEnd returns the index just past the string whose text starts at from.
func stringEnd(b []byte, from int) int {
	if i := closingQuote(b, from); i >= 0 {
		return i + 1
	}
	return len(b)
}

// literalEnd returns the index just past the number or word at i.
func literalEnd(b []byte, i int) int {
	for i < len(b) && b[i] > ' ' && b[i] != ',' && b[i] != '}' && b[i] != ']' {
		i++
	}
	return i
}

func skipSpace(b []byte, i int) int {
	for i < len(b) && b[i] <= ' ' {
		i++
	}
	return i
}

// count reads a number as an amount that the store can hold. Anything else is zero.
func count(v gjson.Result) int64 {
	if v.Num > 0 {
		return int64(min(v.Num, bucket.MaxAmount))
	}
	return 0
}
