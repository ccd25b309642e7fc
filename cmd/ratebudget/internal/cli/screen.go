package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"

	"golang.org/x/term"
)

// A screen is an output stream. Text reaches it only through its methods, which
// remove control characters: labels and reasons come from anyone in the fleet.
type screen struct {
	io.Writer
	terminal, colour bool
}

func newScreen(w io.Writer) *screen {
	terminal := isTerminal(w)
	return &screen{w, terminal, terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// size is that of the terminal, or a generous one if it has none.
func (s *screen) size() (columns, rows int) {
	if f, ok := s.Writer.(*os.File); ok {
		if columns, rows, _ = term.GetSize(int(f.Fd())); columns > 0 && rows > 0 {
			return columns, rows
		}
	}
	return 200, 200
}

// A style is an SGR code. All have two digits, so that painted cells still line up.
type style string

const (
	plain  style = "00"
	bold   style = "01"
	dim    style = "02"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	purple style = "35"
)

// A cell is a run of text in one style.
type cell struct {
	style style
	text  string
}

func (st style) of(text string) cell { return cell{st, text} }

func (st style) f(format string, args ...any) cell { return cell{st, fmt.Sprintf(format, args...)} }

func clean(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return -1
		}
		return r
	}, text)
}

func (s *screen) join(cells []cell, separator string) string {
	texts := make([]string, len(cells))
	for i, c := range cells {
		if texts[i] = clean(c.text); s.colour {
			texts[i] = "\x1b[" + string(c.style) + "m" + texts[i] + "\x1b[0m"
		}
	}
	return strings.Join(texts, separator)
}

// line prints cells with a space between them.
func (s *screen) line(cells ...cell) { fmt.Fprintln(s, s.join(cells, " ")) }

// lines prints text that may have several lines.
func (s *screen) lines(text string) {
	for line := range strings.Lines(text) {
		fmt.Fprintln(s, clean(strings.TrimRight(line, "\r\n")))
	}
}

// table prints rows under a heading whose columns are separated by commas.
func (s *screen) table(heading string, rows [][]cell) {
	w := tabwriter.NewWriter(s, 0, 0, 2, ' ', 0)
	var titles []cell
	for title := range strings.SplitSeq(heading, ",") {
		titles = append(titles, dim.of(title))
	}
	for _, row := range append([][]cell{titles}, rows...) {
		fmt.Fprintln(w, s.join(row, "\t"))
	}
	w.Flush()
}

// json prints a value, on one line if there is no indent.
func (s *screen) json(value any, indent string) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	if s.terminal {
		s.lines(text.String()) // JSON leaves some controls unescaped
		return nil
	}
	_, err := text.WriteTo(s)
	return err
}
