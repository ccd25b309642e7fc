package coordinator

import (
	"slices"

	"github.com/ratebudget/ratebudget/bucket"
)

// Source says where a limit came from.
type Source string

// The configured sources, in rising rank, and the learned ones, which apply beside them.
const (
	Declared   Source = "declared"  // Declare, or the file of a starting process
	Applied    Source = "applied"   // Apply
	Overridden Source = "set-limit" // SetLimit

	FromHeaders   Source = "headers"   // the upstream announced it
	FromThrottles Source = "throttles" // its 429s showed it
	Starting      Source = "start"     // nothing is known yet, so the fleet goes gently
)

// layers is a budget's stored spec. Each source replaces only its own layer, so
// an old worker's restart undoes nothing that an orchestrator set.
type layers struct {
	Declared  layer `json:"declared,omitzero"`
	Applied   layer `json:"applied,omitzero"`
	Overrides layer `json:"overrides,omitzero"`
}

// A layer keeps its time when it is emptied, so that merging cannot bring it back.
type layer struct {
	Spec *Spec `json:"spec,omitempty"`
	At   int64 `json:"at"`
}

func (l *layer) set(spec *Spec, now int64) { *l = layer{spec, max(now, l.At+1)} }

func (l layer) limits() []bucket.Limit {
	if l.Spec == nil {
		return nil
	}
	return l.Spec.Limits
}

func (l layers) exists() bool { return l.Declared.Spec != nil || l.Applied.Spec != nil }

// merge takes the newer of each layer, and reports whether other had any.
func (l *layers) merge(other layers) (gained bool) {
	for _, pair := range [][2]*layer{{&l.Declared, &other.Declared}, {&l.Applied, &other.Applied}, {&l.Overrides, &other.Overrides}} {
		if pair[1].At > pair[0].At {
			*pair[0], gained = *pair[1], true
		}
	}
	return gained
}

// inForce returns the spec that holds, and the source of each of its limits.
// Applied limits stand in for all declared ones; an override, for its own only.
func (l layers) inForce() (spec Spec, sources []Source) {
	source := Declared
	for _, layer := range []layer{l.Declared, l.Applied} {
		if layer.Spec != nil {
			spec = *layer.Spec
		}
	}
	if spec.Limits = l.Declared.limits(); len(l.Applied.limits()) > 0 {
		spec.Limits, source = l.Applied.limits(), Applied
	}
	spec.Limits = slices.Clone(spec.Limits)
	sources = slices.Repeat([]Source{source}, len(spec.Limits))
	for _, limit := range l.Overrides.limits() {
		if i := indexOf(spec.Limits, limit); i >= 0 {
			spec.Limits[i], sources[i] = limit, Overridden
		} else {
			spec.Limits, sources = append(spec.Limits, limit), append(sources, Overridden)
		}
	}
	return spec, sources
}

// outranked returns those of a source's limits that do not hold.
func (l layers) outranked(limits []bucket.Limit) []bucket.Limit {
	spec, _ := l.inForce()
	return slices.DeleteFunc(slices.Clone(limits), func(limit bucket.Limit) bool { return slices.Contains(spec.Limits, limit) })
}
