package embedded

import (
	"cmp"
	"fmt"

	"github.com/alicebob/miniredis/v2/server"
)

// operation is one command from the client, with the groups that it has entered.
// It is atomic within each group.
type operation struct {
	groups []*group
	err    error // the first failure of a file
}

// route hands a command to the group of its key, and reports whether it has been answered.
func (op *operation) route(peer *server.Peer, cmd command) bool {
	g := op.groupOf(cmd[1])
	if g == nil && cmd[0] == "PUBLISH" {
		g = op.find(place.carriesMessages)
	}
	if g == nil {
		return undeclared(peer, cmd[1])
	}
	answered, err := g.content.serve(g.file, peer, cmd)
	if err != nil {
		op.fail(err)
		peer.WriteError("ERR " + err.Error())
		return true
	}
	return answered
}

// countKeys answers DEL and EXISTS, whose keys may lie in several groups.
func (op *operation) countKeys(peer *server.Peer, name string, keys []string) {
	count := 0
	for _, key := range keys {
		g := op.groupOf(key)
		if g == nil {
			undeclared(peer, key)
			return
		}
		found, err := g.content.count(g.file, peer, name, key)
		op.fail(err)
		if found {
			count++
		}
	}
	peer.WriteInt(count)
}

func (op *operation) groupOf(key string) *group {
	home := placeOf(key)
	return op.find(func(p place) bool { return p == home })
}

func (op *operation) find(match func(place) bool) *group {
	for _, g := range op.groups {
		if match(g.place) {
			return g
		}
	}
	return nil
}

func (op *operation) fail(err error) { op.err = cmp.Or(op.err, err) }

// save keeps even the writes of a script that then failed, as Redis does.
func (op *operation) save() error {
	for _, g := range op.groups {
		op.fail(g.content.save(g.file))
	}
	return op.err
}

func (op *operation) leave() {
	for _, g := range op.groups {
		g.leave()
	}
}

func undeclared(peer *server.Peer, key string) bool {
	peer.WriteError(fmt.Sprintf("ERR the script did not declare the key %q", key))
	return true
}
