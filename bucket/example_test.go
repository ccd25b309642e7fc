package bucket_test

import (
	"fmt"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
)

func ExampleParse() {
	limits, _ := bucket.Parse("500 RPM", "2M tokens a day per model", "0.5/s for /v1/search*")
	for _, l := range limits {
		fmt.Printf("%s: %s\n", l.Kind, l)
	}
	_, err := bucket.Parse("1,5/s")
	fmt.Println(err)
	// Output:
	// paced: 500 requests/min
	// rolling: 2000000 tokens/day per model
	// paced: 1 requests/2s for /v1/search*
	// limit "1,5/s": "1,5" is ambiguous: write a fraction as 1.5, and thousands as 1500 or 1,500
}

func ExampleLimit_Window() {
	daily, _ := bucket.ParseLimit("1000 requests/day resets 00:00 America/Los_Angeles")
	start, end := daily.Window(time.Date(2026, time.March, 8, 20, 0, 0, 0, time.UTC))
	fmt.Println(start, end.Sub(start))
	// Output: 2026-03-08 00:00:00 -0800 PST 23h0m0s
}

func ExampleParseCost() {
	cost, _ := bucket.ParseCost("Tokens=1.2k, image=2")
	fmt.Println(cost)
	// Output: images=2, tokens=1200
}
