package store

import (
	"context"
	"encoding/json"
	"fmt"
)

// Header is what every numbered call carries. lua/include/once.lua explains it,
// and each script's own fields are explained at its head.
type Header struct {
	Stamp    string           `json:"stamp"`
	Instance string           `json:"instance"`
	Seq      int64            `json:"seq"`
	After    int64            `json:"after,omitempty"`
	Keep     int64            `json:"keep"`
	Held     map[string]int64 `json:"held,omitempty"`
	Waiting  int              `json:"waiting,omitempty"`
	Plans    []PlanText       `json:"plans,omitempty"`
}

// A Call takes effect once, however often it is sent with the same header.
type Call interface {
	Head() *Header
	script() script
}

// Head returns the header, to be filled in.
func (h *Header) Head() *Header { return h }

var (
	acquireScript  = newScript("acquire")
	settleScript   = newScript("settle")
	throttleScript = newScript("throttle")
	recordScript   = newScript("record")
	beatScript     = newScript("beat")
	pauseScript    = newScript("pause")
	resumeScript   = newScript("resume")
	permitScript   = newScript("permit")
)

func (*Acquire) script() script  { return acquireScript }
func (*Settle) script() script   { return settleScript }
func (*Throttle) script() script { return throttleScript }
func (*Record) script() script   { return recordScript }
func (*Beat) script() script     { return beatScript }
func (*Pause) script() script    { return pauseScript }
func (*Resume) script() script   { return resumeScript }
func (*Permit) script() script   { return permitScript }

// Acquire asks for grants, and stands in line for them.
type Acquire struct {
	Header
	Seed    float64  `json:"seed"`
	Leaving []string `json:"leaving,omitempty"`
	Tab     *Tab     `json:"tab,omitempty"`
	Asks    []Ask    `json:"asks,omitempty"`
}

// Ask is one lane's part of an Acquire.
type Ask struct {
	Plan    int     `json:"plan"`
	Flow    string  `json:"flow"`
	Weight  float64 `json:"weight"`
	Reserve float64 `json:"reserve"`
	Head    string  `json:"head,omitempty"`
	Turns   []Turn  `json:"turns"`
	More    bool    `json:"more,omitempty"`
	Batch   *Batch  `json:"batch,omitempty"`
	Try     bool    `json:"try,omitempty"`
}

// Turn is one waiter.
type Turn struct {
	Cost   Cost   `json:"cost"`
	Ticket string `json:"ticket"`
	Waited int64  `json:"waited,omitempty"`
}

// Batch is all of a lane's waiters as one.
type Batch struct {
	Cost  Cost `json:"cost"`
	Calls int  `json:"calls"`
}

// Settle ends permits and reports what their responses said.
type Settle struct {
	Header
	Reports []Report `json:"reports,omitempty"`
}

// Report covers permits that were granted together.
type Report struct {
	Plan     int             `json:"plan"`
	At       int64           `json:"at,omitempty"`
	Refund   Cost            `json:"refund,omitempty"`
	Extra    Cost            `json:"extra,omitempty"`
	Quotas   []Quota         `json:"quotas,omitempty"`
	Marks    json.RawMessage `json:"marks,omitempty"`
	Accepted int             `json:"accepted,omitempty"`
	Probe    bool            `json:"probe,omitempty"`
}

// Quota is a limit that an upstream announced.
type Quota struct {
	ID        string  `json:"id"`
	Unit      string  `json:"unit"`
	Amount    int64   `json:"amount"`
	Remaining int64   `json:"remaining"`
	Period    int64   `json:"period,omitempty"`
	Reset     int64   `json:"reset,omitempty"`
	Refills   bool    `json:"refills,omitempty"`
	Fraction  float64 `json:"fraction"` // of its rate, to pace at
}

// Throttle pauses a scope because the upstream refused a call.
type Throttle struct {
	Header
	Field   string  `json:"field"`
	At      int64   `json:"at,omitempty"`
	Calls   int     `json:"calls"`
	Cause   string  `json:"cause"`
	Every   int64   `json:"every,omitempty"`
	Wait    int64   `json:"wait"`
	Latest  int64   `json:"latest"`
	Least   int64   `json:"least"`
	Backoff Backoff `json:"backoff"`
	Reason  string  `json:"reason"`
	By      string  `json:"by"`
}

// Backoff doubles from First to Most, times Jitter.
type Backoff struct {
	First  int64   `json:"first"`
	Most   int64   `json:"most"`
	Jitter float64 `json:"jitter"`
}

// Record charges calls that have already happened.
type Record struct {
	Header
	Charges []Charge `json:"charges,omitempty"`
	Usage   []Usage  `json:"usage,omitempty"`
	Imports []string `json:"imports,omitempty"`
}

// Charge is what was spent at one time.
type Charge struct {
	Plan  int   `json:"plan"`
	Cost  Cost  `json:"cost"`
	Calls int   `json:"calls"`
	At    int64 `json:"at,omitempty"`
}

// Usage is what one workflow spent on one model.
type Usage struct {
	Workflow string `json:"workflow"`
	Model    string `json:"model"`
	Cost     Cost   `json:"cost"`
}

// Beat is an instance's heartbeat.
type Beat struct {
	Header
	Name      string         `json:"name"`
	Share     float64        `json:"share"`
	Demand    float64        `json:"demand"`
	Usage     []Usage        `json:"usage,omitempty"`
	Granted   int64          `json:"granted"`
	Throttled int64          `json:"throttled"`
	Flows     map[string]int `json:"flows,omitempty"`
	Watch     []string       `json:"watch,omitempty"`
	Goodbye   bool           `json:"goodbye,omitempty"`
	Leaving   []string       `json:"leaving,omitempty"`
}

// Pause is an operator's pause.
type Pause struct {
	Header
	Wait    int64   `json:"wait"`
	Backoff Backoff `json:"backoff"`
	Strikes int     `json:"strikes,omitempty"`
	Reason  string  `json:"reason"`
	By      string  `json:"by"`
}

// Resume lifts pauses.
type Resume struct {
	Header
	Force   bool   `json:"force,omitempty"`
	Restamp string `json:"restamp"`
}

// Permit keeps, renews or takes a permit whose holder is not an instance.
type Permit struct {
	Header
	ID     string   `json:"id"`
	Action string   `json:"action"`
	Permit string   `json:"permit,omitempty"`
	Scopes []string `json:"scopes,omitempty"`
}

// Answer is what a call did. Each script fills in its own few fields.
type Answer struct {
	Behind    bool      `json:"behind"` // nothing was done: the store lacks calls that it answered
	Tab       bool      `json:"tab"`
	Asks      []Verdict `json:"asks"`
	Wakes     []Wake    `json:"wakes"`
	Recovered string    `json:"recovered"`
	Ends      int64     `json:"ends"`
	Kind      string    `json:"kind"`
	Fresh     bool      `json:"fresh"`
	Skipped   bool      `json:"skipped"`
	Share     float64   `json:"share"`
	Short     bool      `json:"short"`
	Fleet     int       `json:"fleet"`
	Lifted    int       `json:"lifted"`
	Kept      int       `json:"kept"`
	Permit    string    `json:"permit"`
}

// Why is what holds a waiter up.
type Why string

// The reasons to wait.
const (
	Paused  Why = "pause" // a pause, or this instance's jitter after it
	Stopped Why = "stop"  // a pause that only a probe ends
	Limited Why = "limit" // a limit is short
	Leased  Why = "lease" // a concurrent limit is full
	InLine  Why = "line"  // others go first
	Full    Why = "full"  // the budget takes no more scopes
	Next    Why = "next"  // nothing: ask again
)

// Verdict answers an Ask.
type Verdict struct {
	Granted int             `json:"granted"`
	Marks   json.RawMessage `json:"marks"`
	Report  bool            `json:"report"`
	Probe   bool            `json:"probe"`
	Why     Why             `json:"why"`
	Wait    int64           `json:"wait"`  // until it should ask again
	Floor   int64           `json:"floor"` // it cannot be granted sooner
	Head    string          `json:"head"`
	Shaky   bool            `json:"shaky"`
	Pause   string          `json:"pause"`
	Limit   string          `json:"limit"`
}

// Wake tells one of the caller's own lanes when to ask.
type Wake struct {
	Lane int64 `json:"lane"`
	Wait int64 `json:"wait"`
}

// Reply is the store's response to a Call.
type Reply struct {
	Answer
	Now     int64
	Stale   bool     // nothing was done: load the spec again
	Records []string // fields and their texts, in turn; an empty text is an absent record
}

// Send runs a call.
func (b *Budget) Send(ctx context.Context, call Call) (Reply, error) {
	now, rest, err := texts(b.run(ctx, call.script(), call))
	if err != nil || len(rest) == 0 {
		return Reply{Now: now, Stale: true}, err
	}
	var instance struct {
		Answer Answer `json:"answer"`
	}
	if err := json.Unmarshal([]byte(rest[0]), &instance); err != nil {
		return Reply{}, brokenError{fmt.Errorf("reading a script's answer: %w", err)}
	}
	return Reply{Answer: instance.Answer, Now: now, Records: rest[1:]}, nil
}
