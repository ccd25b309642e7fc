package store

import (
	"context"
	"strconv"
)

var (
	loadScript      = newScript("load")
	configureScript = newScript("configure")
	restoreScript   = newScript("restore")
)

// Stored is a budget's spec and identity. A budget that does not exist has no Stamp.
type Stored struct {
	Now      int64
	Format   int64
	Stamp    string // changes whenever instances must load again
	Born     string // changes when the budget is created anew
	Epoch    int64  // the time of the last reset, resume or deletion
	Created  int64
	Restored int64
	Spec     string
	Whole    bool // its pauses have not been lost
}

// Load reads the budget's spec.
func (b *Budget) Load(ctx context.Context) (Stored, error) {
	now, f, err := texts(b.run(ctx, loadScript, nil))
	if err != nil {
		return Stored{}, err
	}
	number := func(text string) int64 {
		n, _ := strconv.ParseInt(text, 10, 64) // an absent field is zero
		return n
	}
	return Stored{
		Now: now, Format: number(f[0]), Stamp: f[1], Born: f[2], Epoch: number(f[3]),
		Created: number(f[4]), Restored: number(f[5]), Spec: f[6], Whole: f[7] != "",
	}, nil
}

// Change replaces the spec that was read with Stamp.
type Change struct {
	Format  int    `json:"format"`
	Stamp   string `json:"stamp"`
	Restamp string `json:"restamp"`
	Spec    string `json:"spec"`
	Clear   bool   `json:"clear,omitempty"`
}

// Configure makes a change, unless somebody else made one first.
func (b *Budget) Configure(ctx context.Context, change Change) (bool, error) {
	change.Format = Format
	return b.run(ctx, configureScript, change).Bool()
}

// Memory is what an instance last saw of a budget.
type Memory struct {
	Epoch   int64      `json:"epoch"`
	Plans   []PlanText `json:"plans"`
	Records Records    `json:"records,omitempty"`
	Lost    bool       `json:"lost,omitempty"`
	Restamp string     `json:"restamp"`
	By      string     `json:"by"`
}

// Restore puts back whatever of a memory the store lacks.
func (b *Budget) Restore(ctx context.Context, memory Memory) error {
	return b.run(ctx, restoreScript, memory).Err()
}
