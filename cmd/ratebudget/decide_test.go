package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/cmd/ratebudget/internal/cli"
)

func TestDecideAnswersEveryCaseOfTheCorpus(t *testing.T) {
	data, err := os.ReadFile("../../decision/testdata/responses.jsonl")
	if err != nil || len(data) == 0 {
		t.Fatal("no corpus: ", err)
	}
	for line := range bytes.Lines(data) {
		var sample struct {
			ID, Now, Body string
			Status        int
			Headers       [][2]string
			Expect        struct {
				Action string
				Wait   *float64 `json:"server_wait_seconds"`
			}
		}
		if err := json.Unmarshal(line, &sample); err != nil {
			t.Fatal(err)
		}
		var curl, stdout, stderr bytes.Buffer
		fmt.Fprintf(&curl, "HTTP/2 %d \r\n", sample.Status)
		for _, field := range sample.Headers {
			fmt.Fprintf(&curl, "%s: %s\r\n", field[0], field[1])
		}
		curl.WriteString("\r\n" + sample.Body)

		code := cli.Main([]string{"decide", "--now", sample.Now}, &curl, &stdout, &stderr)
		var got struct {
			Action string
			Wait   *float64 `json:"retry_after_seconds"`
		}
		if err := json.Unmarshal(stdout.Bytes(), &got); err != nil || code != 0 || stderr.Len() > 0 {
			t.Errorf("%s: exit code %d, %v: %s", sample.ID, code, err, &stderr)
		}
		if got.Action != sample.Expect.Action || math.Abs(seconds(got.Wait)-seconds(sample.Expect.Wait)) > 1e-6 {
			t.Errorf("%s: want %s after %v s, got %s", sample.ID, sample.Expect.Action, seconds(sample.Expect.Wait), &stdout)
		}
	}
}

// seconds is -1 for null, and at most what a Duration holds.
func seconds(wait *float64) float64 {
	if wait == nil {
		return -1
	}
	return min(*wait, float64(math.MaxInt64/time.Second))
}
