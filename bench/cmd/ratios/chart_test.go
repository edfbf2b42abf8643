package main

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/bench"
)

func TestChartDrawsRatiosOnALogScale(t *testing.T) {
	path := filepath.Join(t.TempDir(), "chart.svg")
	rows := []bench.Row{scoring("a<b&c", 2.5, 0.5), scoring("lost", 40, 0.5)}
	require.NoError(t, run([]string{"-rounds=1", "-benchtime=1ns", "-cpu=1", "-chart", path}, fixed(rows, nil), measureHere, io.Discard))

	type rect struct {
		Class string `xml:"class,attr"`
		X     int    `xml:"x,attr"`
		Width int    `xml:"width,attr"`
	}
	var svg struct {
		Rects []rect   `xml:"g>rect"`
		Texts []string `xml:"g>text"`
	}
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, xml.Unmarshal(data, &svg))

	const half = (plotRight - plotLeft) / 2 // a quarter and four times are equally far from 1
	assert.Subset(t, svg.Rects, []rect{{"met", plotLeft, half}, {"missed", plotLeft + half, half}})
	assert.Subset(t, svg.Texts, []string{"a<b&c ", "0.25", "lost ", "4.00", "1/4"})
}

func TestChartOfNothingIsAnError(t *testing.T) {
	assert.ErrorContains(t, saveChart(filepath.Join(t.TempDir(), "chart.svg"), "", nil), "no ratio")
}
