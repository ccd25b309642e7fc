package preset

import "github.com/tidwall/gjson"

// usage is what a response says that it used, in any provider's format.
type usage struct {
	input       int64
	cachedInput int64 // the part of input that came from the cache
	toolInput   int64 // these three are listed apart from input
	cacheWrites int64
	cacheReads  int64

	output   int64
	thoughts int64 // listed apart from output
	total    int64
}

// known reports whether anything was counted. No call is free: some gateways
// fill the object with zeros when they have no figures.
func (u *usage) known() bool { return *u != usage{} }

// update takes in a usage object. Counts in a stream are cumulative, so each
// one replaces the last.
func (u *usage) update(object []byte) {
	gjson.ParseBytes(object).ForEach(func(key, value gjson.Result) bool {
		if key.Str == "prompt_tokens_details" || key.Str == "input_tokens_details" {
			u.cachedInput = count(value.Get("cached_tokens"))
		} else if field := u.field(key.Str); field != nil && value.Type == gjson.Number && value.Num >= 0 {
			*field = count(value)
		}
		return true
	})
}

func (u *usage) field(name string) *int64 {
	switch name {
	case "prompt_tokens", "input_tokens", "promptTokenCount":
		return &u.input
	case "cachedContentTokenCount":
		return &u.cachedInput
	case "toolUsePromptTokenCount":
		return &u.toolInput
	case "cache_creation_input_tokens":
		return &u.cacheWrites
	case "cache_read_input_tokens":
		return &u.cacheReads
	case "completion_tokens", "output_tokens", "candidatesTokenCount":
		return &u.output
	case "thoughtsTokenCount":
		return &u.thoughts
	case "total_tokens", "totalTokenCount":
		return &u.total
	}
	return nil
}

// charged returns the tokens that count against the quota.
func (u *usage) charged(w work, cacheIsFree bool) (input, output int64) {
	input = u.input + u.toolInput + u.cacheWrites + u.cacheReads
	output = u.output + u.thoughts
	// Some APIs give only a total, or leave reasoning out of its parts.
	if unlisted := max(u.total-input-output, 0); w == generates {
		output += unlisted
	} else {
		input += unlisted
	}
	if cacheIsFree {
		input -= u.cacheReads + min(u.cachedInput, u.input)
	}
	return input, output
}
