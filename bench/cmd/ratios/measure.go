package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"

	"github.com/mq/mq/bench"
	"github.com/mq/mq/internal/rounds"
)

// A measurer returns a result for each of a row's contenders, in their order.
type measurer func(s *settings, row bench.Row, cpu int) ([]result, error)

// measureApart gives the row a process of its own. What earlier rows leave in the runtime, such as
// a record of every goroutine that they had, would otherwise double the cost of each collection.
func measureApart(s *settings, row bench.Row, cpu int) (results []result, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var complaint strings.Builder
	child := exec.Command(self, "-samples", "-rows=^"+regexp.QuoteMeta(row.Name)+"$", fmt.Sprint("-cpu=", cpu),
		fmt.Sprint("-rounds=", s.rounds), fmt.Sprint("-benchtime=", s.benchtime), fmt.Sprint("-others=", s.others), fmt.Sprint("-seed=", s.seed))
	child.Stderr = &complaint
	samples, err := child.Output()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, strings.TrimSpace(complaint.String()))
	}
	err = json.Unmarshal(samples, &results)
	return results, err
}

func measureHere(s *settings, row bench.Row, cpu int) ([]result, error) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cpu))
	contenders := row.Contenders()
	results := make([]result, len(contenders))
	for round, i := range rounds.Interleave(rounds.Times(s.rounds), len(contenders)) {
		r := &results[i]
		benchtime := s.benchtime.String()
		if round > 0 { // the first round found out how many iterations fill the time
			benchtime = fmt.Sprintf("%dx", r.Samples[0].Iterations)
		}
		sample, err := contenders[i].Measure(benchtime)
		if err != nil {
			return nil, fmt.Errorf("%s/%s at -cpu %d: %w", row.Name, contenders[i].Name, cpu, err)
		}
		r.Name, r.Samples = contenders[i].Name, append(r.Samples, sample)
	}
	return results, nil
}
