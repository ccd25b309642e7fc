//go:build !linux

package server

import "net"

// hungUp cannot tell here: the client's absence shows once its body is read.
func hungUp(net.Conn) bool { return false }
