package main

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"math"
	"os"
	"slices"
	"strconv"

	"github.com/mq/mq/bench"
)

//go:embed chart.svg.tmpl
var chartSource string

var chartTemplate = template.Must(template.New("chart").Parse(chartSource))

// The chart's layout, in pixels.
const (
	plotLeft, plotRight = 260, 730
	plotTop             = 104
	barPitch            = 20
	bottomMargin        = 36
)

// A chart has a bar for each ratio of times. Bars start at 1, so mq is quicker where they point left.
type chart struct {
	Caption             string
	Top, Bottom, Height int
	Ticks               []tick
	Bars                []bar
}

type tick struct {
	X     int
	Label string
}

type bar struct {
	Row, Baseline, Ratio string
	Verdict              string // met, missed or unjudged
	X, Y, Width, Target  int
}

func saveChart(path, caption string, lines []line) error {
	lines = slices.DeleteFunc(slices.Clone(lines), func(l line) bool { return l.Absolute || l.Metric != bench.Time || l.Most == 0 })
	if len(lines) == 0 {
		return errors.New("-chart: there is no ratio of times to draw")
	}
	var svg bytes.Buffer
	if err := chartTemplate.Execute(&svg, newChart(caption, lines)); err != nil {
		return err
	}
	return os.WriteFile(path, svg.Bytes(), 0o644) //nolint:gosec // a chart is for others to read
}

func newChart(caption string, lines []line) chart {
	bottom := plotTop + barPitch*len(lines)
	c := chart{Caption: caption, Top: plotTop, Bottom: bottom, Height: bottom + bottomMargin}
	s := scaleFor(lines)
	for power := s.low; power <= s.high; power++ {
		ratio := math.Exp2(power)
		label := strconv.FormatFloat(ratio, 'f', 0, 64)
		if power < 0 {
			label = fmt.Sprintf("1/%.0f", 1/ratio)
		}
		c.Ticks = append(c.Ticks, tick{s.x(ratio), label})
	}

	severalCPUs := slices.ContainsFunc(lines, func(l line) bool { return l.cpu != lines[0].cpu })
	if !severalCPUs {
		c.Caption += fmt.Sprint(", GOMAXPROCS ", lines[0].cpu)
	}
	for i, l := range lines {
		from, to := s.x(min(l.score(), 1)), s.x(max(l.score(), 1))
		b := bar{
			Row: l.row, Baseline: l.baseline.Name, Ratio: figure(l.score()), Verdict: "unjudged",
			X: from, Y: plotTop + barPitch*i, Width: max(to-from, 1), Target: s.x(l.Most),
		}
		if severalCPUs {
			b.Row += fmt.Sprintf(" (%d cpu)", l.cpu)
		}
		if l.judged && l.met() {
			b.Verdict = "met"
		} else if l.judged {
			b.Verdict = "missed"
		}
		c.Bars = append(c.Bars, b)
	}
	return c
}

// A scale is logarithmic, and runs between two whole powers of two.
type scale struct{ low, high float64 }

// scaleFor has room for every ratio and target, and for 1.
func scaleFor(lines []line) scale {
	least, most := 0.5, 2.0
	for _, l := range lines {
		least, most = min(least, l.score(), l.Most), max(most, l.score(), l.Most)
	}
	return scale{math.Floor(math.Log2(least)), math.Ceil(math.Log2(most))}
}

func (s scale) x(ratio float64) int {
	return plotLeft + int(math.Round((plotRight-plotLeft)*(math.Log2(ratio)-s.low)/(s.high-s.low)))
}
