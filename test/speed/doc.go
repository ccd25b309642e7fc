// Package speed measures ratebudget beside its peers, and at growing sizes.
//
//	go test -C test ./speed -run '^$' -bench . -benchtime 1x
//
// Each row times itself, in rounds that alternate between the contestants, and
// prints medians. It fails if a call does, but never for being slow. Choose rows
// with -bench; -rounds and -round set how long they run, and -only keeps one
// contestant, as a profile needs:
//
//	go test -C test ./speed -run '^$' -bench 'Acquire/callers=256/equal/kept' -benchtime 1x \
//		-only ratebudget -round 2s -cpuprofile /tmp/cpu.prof -o /tmp/speed.test
package speed
