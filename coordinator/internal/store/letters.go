package store

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// Bounds on one budget's dead letters.
const (
	MostLetters     = 100_000
	MostLetterBytes = 256 << 20
)

var putLetter, claimLetter = newScript("letter_put"), newScript("letter_claim")

// Letter is a dead letter as it is stored.
type Letter struct {
	ID      string
	Arrival int64 // in microseconds; no two letters share one
	Text    string
	Body    []byte
}

// LetterAnswer is what a script says of a letter.
type LetterAnswer string

// The answers.
const (
	LetterUnknown LetterAnswer = "unknown"
	LetterTaken   LetterAnswer = "taken"
	LettersFull   LetterAnswer = "full"
)

// LetterAction is what a LetterClaim does.
type LetterAction string

// The actions. Only FinishLetter overrides another holder.
const (
	HoldLetter    LetterAction = "hold"
	ReleaseLetter LetterAction = "release"
	DropLetter    LetterAction = "drop"
	FinishLetter  LetterAction = "finish"
)

// LetterClaim is the call of letter_claim.lua.
type LetterClaim struct {
	ID     string       `json:"id"`
	Holder string       `json:"holder"`
	Action LetterAction `json:"action"`
	Lease  int64        `json:"lease"`
}

// PutLetter stores a letter, once however often it is sent.
func (b *Budget) PutLetter(ctx context.Context, l Letter) (LetterAnswer, error) {
	call := struct {
		ID          string `json:"id"`
		MostLetters int    `json:"most_letters"`
		MostBytes   int    `json:"most_bytes"`
	}{l.ID, MostLetters, MostLetterBytes}
	return b.runOnLetters(ctx, putLetter, call, l.Text, l.Body)
}

// ClaimLetter holds, releases or removes a letter.
func (b *Budget) ClaimLetter(ctx context.Context, claim LetterClaim) (LetterAnswer, error) {
	return b.runOnLetters(ctx, claimLetter, claim)
}

// runOnLetters names none of the budget's other keys, so that the embedded store
// loads letters only for those who want them.
func (b *Budget) runOnLetters(ctx context.Context, s script, call any, rest ...any) (LetterAnswer, error) {
	text, err := json.Marshal(call)
	if err != nil {
		return "", err
	}
	answer, err := s().Run(ctx, b.rdb, []string{b.key("dead"), b.key("letters")}, append([]any{text}, rest...)...).Text()
	return LetterAnswer(answer), err
}

// CountLetters returns how many letters there are.
func (b *Budget) CountLetters(ctx context.Context) (int64, error) {
	return b.rdb.ZCard(ctx, b.key("dead")).Result()
}

// HasLetter reports whether a letter is stored.
func (b *Budget) HasLetter(ctx context.Context, id string) (bool, error) {
	return b.rdb.HExists(ctx, b.key("letters"), "letter:"+id).Result()
}

// Letter returns a letter with its body. Its Text is empty if there is none.
func (b *Budget) Letter(ctx context.Context, id string) (Letter, error) {
	arrival, err := b.rdb.ZScore(ctx, b.key("dead"), id).Result()
	if errors.Is(err, redis.Nil) {
		return Letter{}, nil
	} else if err != nil {
		return Letter{}, err
	}
	parts, err := b.rdb.HMGet(ctx, b.key("letters"), "letter:"+id, "body:"+id).Result()
	if err != nil {
		return Letter{}, err
	}
	text, _ := parts[0].(string)
	body, _ := parts[1].(string)
	return Letter{id, int64(arrival), text, []byte(body)}, nil
}

// LettersBefore returns up to n letters that came before an arrival, newest
// first and without bodies. One that left meanwhile has no Text.
func (b *Budget) LettersBefore(ctx context.Context, arrival int64, n int) ([]Letter, error) {
	span := &redis.ZRangeBy{Min: "-inf", Max: "(" + strconv.FormatInt(arrival, 10), Count: int64(n)}
	index, err := b.rdb.ZRevRangeByScoreWithScores(ctx, b.key("dead"), span).Result()
	if err != nil || len(index) == 0 {
		return nil, err
	}
	page, fields := make([]Letter, len(index)), make([]string, len(index))
	for i, z := range index {
		id, _ := z.Member.(string)
		page[i], fields[i] = Letter{ID: id, Arrival: int64(z.Score)}, "letter:"+id
	}
	texts, err := b.rdb.HMGet(ctx, b.key("letters"), fields...).Result()
	if err != nil {
		return nil, err
	}
	for i, text := range texts {
		page[i].Text, _ = text.(string)
	}
	return page, nil
}
