package preset

import (
	"math"
	"math/bits"
	"strings"
	"sync"
)

const (
	maxHistories = 1024 // kinds of call remembered; a forgotten kind starts cautiously again
	memory       = 16   // calls over which an average forgets

	// Output expected before the first answer, with and without a max_tokens.
	firstOutputCapped = 4096
	firstOutputOpen   = 1024
)

// Estimator predicts what calls will cost from what recent ones did. A budget
// has one. The zero value is ready, and it is safe for concurrent use.
type Estimator struct {
	mu        sync.Mutex
	histories map[callKind]history
}

// callKind groups calls that should cost alike, so that one-word probes say
// nothing about essays, nor cached prompts about uncached ones.
type callKind struct {
	model     string
	work      work
	sizeClass int // of max_tokens, in powers of four
	reuses    bool
}

func kindOf(model string, w work, q *prompt) callKind {
	return callKind{model, w, (bits.Len64(uint64(q.allowance())) + 1) / 2, q.reuses}
}

// history holds moving averages over the calls of one kind.
type history struct {
	calls           int
	guessed, input  float64 // input as judged from the request, and as charged
	output, scatter float64 // output, and its mean deviation
}

func (e *Estimator) recall(kind callKind) history {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.histories[kind]
}

func (e *Estimator) learn(kind callKind, guessed, input, output int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	h, known := e.histories[kind]
	if !known {
		e.makeRoom()
	}
	h.calls = min(h.calls+1, memory)
	weight := 1 / float64(h.calls)
	h.guessed += weight * (float64(guessed) - h.guessed)
	h.input += weight * (float64(input) - h.input)
	// The first answer deviates by its whole size, a margin that later ones wear down.
	h.scatter += weight * (math.Abs(float64(output)-h.output) - h.scatter)
	h.output += weight * (float64(output) - h.output)
	kind.model = strings.Clone(kind.model) // it may be part of a long URL
	e.histories[kind] = h
}

func (e *Estimator) makeRoom() {
	if e.histories == nil {
		e.histories = map[callKind]history{}
	}
	for kind := range e.histories {
		if len(e.histories) < maxHistories {
			return
		}
		delete(e.histories, kind)
	}
}

// expectedInput corrects a guess by the share that recent guesses were off. The
// correction stops growing at twice the usual size: an unusually long prompt is
// unlikely to be in the cache.
func (h history) expectedInput(guess int64) int64 {
	if h.guessed == 0 {
		return guess
	}
	correction := (h.input - h.guessed) * min(float64(guess)/h.guessed, 2)
	return max(guess+int64(math.Round(correction)), 1)
}

// expectedOutput is a little above the recent mean, and at most allowance, if there is one.
func (h history) expectedOutput(allowance int64) int64 {
	recent := max(int64(math.Round(h.output+h.scatter/2)), 1)
	switch {
	case h.calls == 0 && allowance == 0:
		return firstOutputOpen
	case h.calls == 0:
		return min(allowance, firstOutputCapped)
	case allowance == 0:
		return recent
	}
	return min(allowance, recent)
}
