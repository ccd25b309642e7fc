package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// This file checks the YAML tree against the fields of Config before viper sees
// it. Viper's own reader drops line numbers and empty settings, merges names that
// differ in case, and lets YAML turn the name 4.10 into 4.1 and the token 0123 into 83.

const maxNodes = 100_000

// setting is one name that a mapping may have.
type setting struct {
	name string
	typ  reflect.Type
}

func settingsOf(t reflect.Type) []setting {
	var settings []setting
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			settings = append(settings, setting{name, f.Type})
		}
	}
	return settings
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// visit follows an alias, and bounds the work that aliases can cause.
func (s *source) visit(n *yaml.Node) (*yaml.Node, error) {
	if s.nodes++; s.nodes > maxNodes {
		return nil, s.faultAt(n.Line, "", fmt.Errorf("more than %d values, counting each use of an anchor", maxNodes))
	}
	if n.Kind == yaml.AliasNode {
		return n.Alias, nil
	}
	return n, nil
}

// value gives a node as text, or as lists and maps of it. An empty one is nil.
func (s *source) value(n *yaml.Node, t reflect.Type, path string) (any, error) {
	n, err := s.visit(n)
	switch {
	case err != nil:
		return nil, err
	case n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!"), n.Anchor != "" && isNull(n):
		// YAML would drop such a password, and leave the setting unset.
		return nil, s.fault(path, errors.New("a value that starts with ! or & needs quotes"))
	case isNull(n), n.Kind == yaml.ScalarNode && strings.TrimSpace(n.Value) == "":
		return nil, nil
	case t.Kind() == reflect.Slice:
		return s.list(n, t.Elem(), path)
	case t.Kind() == reflect.Struct && !isValue(t):
		return s.mapping(n, t, path)
	case n.Kind != yaml.ScalarNode:
		return nil, s.fault(path, errors.New("expected one value, not a list or NAME: VALUE"))
	case strings.Contains(n.Value, "${"):
		return nil, s.fault(path, errors.New("${...} is not expanded; write the value, or use a RATEBUDGET_* variable"))
	}
	return n.Value, nil
}

func (s *source) list(n *yaml.Node, item reflect.Type, path string) ([]any, error) {
	nodes := n.Content
	switch {
	case n.Kind == yaml.SequenceNode:
	case item.Kind() == reflect.Struct && !isValue(item):
		return nil, s.fault(path, errors.New(`expected a list, each entry starting "- name: NAME"`))
	case n.Kind == yaml.MappingNode && isValue(item):
		return nil, s.fault(path, errors.New(`expected a list of lines such as "- 500 requests/min"`))
	case n.Kind == yaml.MappingNode:
		return nil, s.fault(path, errors.New("expected a list, such as [a, b]"))
	default:
		separators := ", \n"
		if isValue(item) {
			separators = "\n"
		}
		for _, text := range splitList(n.Value, separators) {
			nodes = append(nodes, &yaml.Node{Kind: yaml.ScalarNode, Value: text, Line: n.Line})
		}
	}
	items := []any{}
	for _, node := range nodes {
		at := fmt.Sprintf("%s[%d]", path, len(items))
		s.lines[at] = node.Line
		v, err := s.value(node, item, at)
		if err != nil {
			return nil, err
		}
		if v != nil {
			items = append(items, v)
		}
	}
	return items, nil
}

func (s *source) mapping(n *yaml.Node, t reflect.Type, path string) (map[string]any, error) {
	values := map[string]any{}
	return values, s.merge(values, n, settingsOf(t), path, 0)
}

// merge adds the settings of n that values lacks: first its own, then those that it takes in with <<.
func (s *source) merge(values map[string]any, n *yaml.Node, known []setting, path string, depth int) error {
	const maxDepth = 16
	n, err := s.visit(n)
	if err != nil {
		return err
	}
	if n.Kind != yaml.MappingNode || depth > maxDepth {
		return s.faultAt(n.Line, path, fmt.Errorf("expected YAML settings, written NAME: VALUE (%s)", names(known)))
	}
	var inherited []*yaml.Node
	seen := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, node := pair[0], pair[1]
		if key.ShortTag() == "!!merge" {
			if node.Kind == yaml.SequenceNode {
				inherited = append(inherited, node.Content...)
			} else {
				inherited = append(inherited, node)
			}
			continue
		}
		set, err := lookUp(key.Value, known)
		if err != nil {
			return s.faultAt(key.Line, path, err)
		}
		at := strings.TrimPrefix(path+"."+set.name, ".")
		if first := seen[set.name]; first != 0 {
			return s.faultAt(key.Line, at, fmt.Errorf("already set on line %d; keep one", first))
		}
		seen[set.name] = key.Line
		if _, overridden := values[set.name]; overridden {
			continue
		}
		s.lines[at] = key.Line
		if values[set.name], err = s.value(node, set.typ, at); err != nil {
			return err
		}
	}
	for _, parent := range inherited {
		if err := s.merge(values, parent, known, path, depth+1); err != nil {
			return err
		}
	}
	return nil
}
