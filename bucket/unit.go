package bucket

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxUnit = 48

var usualUnits = [...]string{Requests, "tokens", "input_tokens", "output_tokens"}

// Unit gives the canonical spelling of a unit: lower case, plural, and with
// underscores between words, so "Input Token" becomes "input_tokens". It does
// not allocate for a word that is canonical already.
func Unit(word string) string {
	if isCanonical(word) {
		return word
	}
	var buf [2 * maxUnit]byte
	if unit := appendUnit(buf[:0], word); string(unit) != word {
		return string(unit)
	}
	return word
}

// isCanonical is a quick test for the usual valid, canonical unit. It may say
// no to an unusual one.
func isCanonical(word string) bool {
	if slices.Contains(usualUnits[:], word) {
		return true
	}
	n := len(word)
	if n < len("reqs")+1 || n > maxUnit || word[0] == '_' || word[n-1] != 's' || word[n-2] == 's' {
		return false
	}
	for i := range n {
		if c := word[i]; (c < 'a' || c > 'z') && (c != '_' || word[i-1] == '_') {
			return false
		}
	}
	return true
}

// appendUnit writes the canonical spelling of word into the empty dst.
func appendUnit(dst []byte, word string) []byte {
	gap := false
	for _, r := range word {
		if r == '_' || r == '-' || unicode.IsSpace(r) {
			gap = len(dst) > 0
			continue
		}
		if gap {
			dst, gap = append(dst, '_'), false
		}
		dst = utf8.AppendRune(dst, unicode.ToLower(r))
	}
	switch string(dst) {
	case "r", "req", "reqs":
		return append(dst[:0], Requests...)
	case "tok", "toks":
		return append(dst[:0], "tokens"...)
	case "", "usd", "eur", "gbp", "kb", "mb", "gb", "tb": // these have no plural
		return dst
	}
	return pluralise(dst)
}

func pluralise(word []byte) []byte {
	ends := func(suffix string) bool { return bytes.HasSuffix(word, []byte(suffix)) }
	n := len(word)
	switch last := word[n-1]; {
	case ends("ss"), ends("x"), ends("ch"), ends("sh"):
		return append(word, "es"...)
	case last == 's', last < 'a', last > 'z':
		return word
	case last == 'y' && n > 1 && strings.IndexByte("aeiou_", word[n-2]) < 0:
		return append(word[:n-1], "ies"...)
	}
	return append(word, 's')
}

// meantUnit returns the usual unit of which this one is a misspelling, if any.
func meantUnit(unit string) string {
	for _, meant := range usualUnits {
		if isSlipOf(unit, meant) {
			return meant
		}
	}
	return ""
}

// isSlipOf reports whether word is meant with one letter added, dropped, changed or swapped.
func isSlipOf(word, meant string) bool {
	for word != "" && meant != "" && word[0] == meant[0] {
		word, meant = word[1:], meant[1:]
	}
	for word != "" && meant != "" && word[len(word)-1] == meant[len(meant)-1] {
		word, meant = word[:len(word)-1], meant[:len(meant)-1]
	}
	return max(len(word), len(meant)) == 1 || len(word) == 2 && meant == word[1:]+word[:1]
}

func validUnit(unit []byte) bool {
	first, _ := utf8.DecodeRune(unit)
	return len(unit) <= maxUnit && unicode.IsLetter(first) &&
		!bytes.ContainsFunc(unit, func(r rune) bool { return !inWord(r) })
}

func inWord(r rune) bool {
	return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)
}

func errBadUnit(word string) error {
	return fmt.Errorf("%s is no unit: a unit is a word of up to %d letters, digits and underscores, such as tokens", quote(word), maxUnit)
}
