package main

import (
	_ "embed"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// sample is a real run, with a build failure, a failed subtest, a test that exits and a skip.
//
//go:embed testdata/shop.jsonl
var sample string

const report = `# example.com/shop/broken [example.com/shop/broken.test]
broken/broken_test.go:5:32: undefined: price
FAIL	example.com/shop/broken [build failed]
=== RUN   TestTotal/euros
    cart_test.go:12: got 9 €, want 10 €
--- FAIL: TestTotal/euros (0.03s)
=== RUN   TestTotal
--- FAIL: TestTotal (0.03s)
FAIL
FAIL	example.com/shop/cart	0.154s
=== RUN   TestExit
    quit_test.go:8: giving up
FAIL	example.com/shop/quit	0.003s

Slowest tests
   0.25s  example.com/shop/pay.v2  TestCharge
   0.12s  example.com/shop/cart  TestAdd
   0.03s  example.com/shop/cart  TestTotal

Tests: 3 passed, 2 failed, 1 skipped. Packages: 1 passed, 3 failed.
`

func watchText(input string) (string, error) {
	var out strings.Builder
	err := watch(strings.NewReader(input), &out)
	return out.String(), err
}

func TestReport(t *testing.T) {
	replace := func(from, to string) [2]string {
		return [2]string{strings.ReplaceAll(sample, from, to), strings.ReplaceAll(report, from, to)}
	}
	const notEvents = "go: downloading example.com/x v1.0.0\n{\"level\":\"INFO\"}\n{\"Action\":\nnull\n"
	for name, c := range map[string][2]string{
		"as recorded":        {sample, report},
		"BOM and CRLF":       {"\uFEFF" + strings.ReplaceAll(sample, "\n", "\r\n"), report},
		"no final newline":   {strings.TrimSpace(sample), report},
		"blank lines":        {strings.ReplaceAll(sample, "\n", "\n \n\n"), report},
		"other lines":        {notEvents + sample, notEvents + report},
		"long package paths": replace("/shop", strings.Repeat("/é.v2", 100)),
		"a very long line":   replace("giving up", strings.Repeat("x", 1<<20)),
	} {
		t.Run(name, func(t *testing.T) {
			out, err := watchText(c[0])
			require.EqualError(t, err, "the run failed")
			require.Equal(t, c[1], out)
		})
	}
}

func TestAPassingRunShowsItsFiveSlowestTests(t *testing.T) {
	input := `{"Action":"start","Package":"p"}` + "\n"
	for _, seconds := range []int{3, 7, 1, 6, 2, 5, 4} {
		input += fmt.Sprintf(`{"Action":"pass","Package":"p","Test":"Test%d","Elapsed":%[1]d}`+"\n", seconds)
	}
	out, err := watchText(input + `{"Action":"pass","Package":"p","Elapsed":28}`)
	require.NoError(t, err)
	require.Equal(t, `
Slowest tests
   7.00s  p  Test7
   6.00s  p  Test6
   5.00s  p  Test5
   4.00s  p  Test4
   3.00s  p  Test3

Tests: 7 passed, 0 failed, 0 skipped. Packages: 1 passed, 0 failed.
`, out)
}

func TestARunThatIsCutShortFails(t *testing.T) {
	cut, _, _ := strings.Cut(sample, "--- SKIP")
	out, err := watchText(cut)
	require.EqualError(t, err, `the input has no result for ["example.com/shop/pay.v2"]`)
	require.Contains(t, out, "needs a bank")
}

func TestOtherInputIsRefused(t *testing.T) {
	for _, input := range []string{"", "ok  \texample.com/shop\t0.1s\n"} {
		_, err := watchText(input)
		require.ErrorContains(t, err, "go test -json")
	}
	_, err := watchText("\n" + strings.Repeat("x", maxLine+1))
	require.ErrorContains(t, err, "line 2, of at most 16 MiB")
}
