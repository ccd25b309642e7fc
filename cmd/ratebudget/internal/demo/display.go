package demo

import (
	"encoding/json"
	"fmt"
	"strings"
)

type display struct{ Options }

// printf writes for people.
func (d display) printf(format string, args ...any) {
	if !d.JSON {
		fmt.Fprintf(d.Out, format, args...)
	} else if d.Progress != nil {
		fmt.Fprintf(d.Progress, format, args...)
	}
}

func (d display) intro(seconds int) {
	d.printf("%d workers of %d callers each share a local API that allows %d requests a second.\n", workers, callersEach, perSecond)
	d.printf("They call it for %d s on their own, retrying twice after Retry-After as SDKs do,\nand then for %d s through one shared budget.\n\n", seconds, seconds)
}

func (d display) progress(label string) progressFunc {
	const width = 16
	return func(r round, fraction float64) {
		counts := fmt.Sprintf("%3d succeeded  %2d failed  %3d 429s", r.Succeeded, r.Failed, r.Refused)
		if d.Terminal {
			filled := int(fraction * width)
			d.printf("\r%-18s  %s%s  %s", label, strings.Repeat("█", filled), strings.Repeat("░", width-filled), counts)
		} else if fraction == 1 {
			d.printf("%-18s  %s", label, counts)
		}
		if fraction == 1 {
			d.printf("\n")
		}
	}
}

func (d display) result(r result) error {
	d.printf("\n%-24s %9s %9s\n", "", "without", "with")
	row := func(name string, cell func(round) string) {
		d.printf("%-24s %9s %9s\n", name, cell(r.Without), cell(r.With))
	}
	row("calls that succeeded", func(r round) string { return fmt.Sprint(r.Succeeded) })
	row("calls that failed", func(r round) string { return fmt.Sprint(r.Failed) })
	row("429s from the API", func(r round) string { return fmt.Sprint(r.Refused) })
	row("quota used", func(r round) string { return fmt.Sprintf("%.0f%%", r.QuotaUsedPct) })
	row("median wait for answer", func(r round) string { return fmt.Sprintf("%.2f s", float64(r.MedianWaitMS)/1000) })
	row("longest wait for answer", func(r round) string { return fmt.Sprintf("%.2f s", float64(r.LongestWaitMS)/1000) })
	d.printf("\nCounted by the API and by the callers. A budget leaves 5%% of a rate unused by default.\n")
	if d.JSON {
		return json.NewEncoder(d.Out).Encode(r)
	}
	return nil
}

func (d display) page(url string) {
	if d.JSON {
		fmt.Fprintf(d.Out, "{\"page\":%q}\n", url+"/")
	}
	d.printf("\nThe fleet goes on with other work. Watch it at %s/ and press Ctrl-C to stop.\n", url)
}
