package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxFile = 1 << 20

// source remembers where each setting was given, for errors and relative paths.
// A setting is named by its path, such as budgets[0].max_wait.
type source struct {
	file       string
	lines      map[string]int
	overridden map[string]string // the variable or flag that gave the setting
	nodes      int               // visited so far; aliases can multiply them
}

// fault names the place of a wrong setting.
func (s *source) fault(setting string, err error) error {
	if by := s.overridden[setting]; by != "" {
		return invalid("%s: %w", by, err)
	}
	at := setting
	for s.lines[at] == 0 && at != "" {
		at = at[:max(strings.LastIndexAny(at, ".["), 0)]
	}
	return s.faultAt(s.lines[at], setting, err)
}

func (s *source) faultAt(line int, setting string, err error) error {
	if setting != "" {
		err = fmt.Errorf("%s: %w", setting, err)
	}
	return invalid("%s:%d: %w", s.file, line, err)
}

// path makes a setting's path absolute. One from the file starts at the file's folder.
func (s *source) path(setting, path string) string {
	if s.overridden[setting] != "" {
		return wholePath(".", path)
	}
	return wholePath(filepath.Dir(s.file), path)
}

func wholePath(dir, path string) string {
	if path == "" {
		return ""
	}
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		path = filepath.Join(home, path[2:])
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

// readFile reads the named file, or else the user's own if there is one.
func readFile(name string) (*source, map[string]any, error) {
	if name == "" {
		name = userFile()
	}
	src := &source{file: name, lines: map[string]int{}, overridden: map[string]string{}}
	if name == "" {
		return src, nil, nil
	}
	data, err := readAtMost(name, maxFile)
	if err != nil {
		return nil, nil, invalid("configuration file %s: %w", name, err)
	}
	root, err := parseYAML(data)
	if err != nil {
		return nil, nil, invalid("%s: %w", name, err)
	}
	if root == nil {
		return src, nil, nil
	}
	settings, err := src.mapping(root, reflect.TypeFor[Config](), "")
	return src, settings, err
}

// userFile never looks in the working folder, where a cloned repository could redirect keys.
func userFile() string {
	dir, err := os.UserConfigDir()
	if err != nil || !filepath.IsAbs(dir) {
		return ""
	}
	for _, name := range []string{"ratebudget.yaml", "ratebudget.yml"} {
		path := filepath.Join(dir, "ratebudget", name)
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return path
		}
	}
	return ""
}

// readAtMost reads a file. Its errors leave the name to the caller.
func readAtMost(name string, most int64) ([]byte, error) {
	f, err := os.Open(name) //nolint:gosec // the user names the file
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, most+1))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if int64(len(data)) > most {
		return nil, fmt.Errorf("larger than %d MiB", most>>20)
	}
	return data, nil
}

// parseYAML gives the file's one document, or nil if it is empty.
func parseYAML(data []byte) (root *yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil && strings.Contains(err.Error(), "unknown anchor"):
			// The parser's message quotes the text, which may be a password.
			return nil, errors.New("a value starts with * but names no anchor; put it in quotes")
		case err != nil:
			return nil, fmt.Errorf("not valid YAML: %s (from that line on, check that settings line up, by plain spaces and not tabs, and that values with punctuation are quoted)",
				strings.TrimPrefix(err.Error(), "yaml: "))
		case isNull(doc.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("a second document starts at line %d; remove the ---", doc.Line)
		default:
			root = doc.Content[0]
		}
	}
}
