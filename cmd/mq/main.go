// Command mq serves durable queues over HTTP, and publishes, watches and redrives the messages of a
// bus on any driver. Run "mq -h" for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/urfave/cli/v3"

	"github.com/mq/mq/cmd/mq/internal/printable"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second Ctrl-C ends the process at once. SIGTERM does not, since supervisors may send it twice.
	context.AfterFunc(ctx, func() { signal.Reset(os.Interrupt) })
	os.Exit(run(ctx, os.Args, os.Stdin, os.Stdout, os.Stderr))
}

// run returns the exit code. All output goes through printable.Writer, so no command can pass users'
// text to a terminal unescaped.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cli.Command{
		Name:    "mq",
		Usage:   "durable message queues, with or without a broker",
		Version: version(),
		Description: "The exit code is 0 on success, 1 on failure, and 2 for a wrong command line or config file.\n" +
			"Results are JSON lines, unless they go to a terminal.",
		Commands: []*cli.Command{serveCommand(), publishCommand(), tailCommand(), deadCommand(), amqpCommand()},
		Action:   needsSubcommand,

		Reader: stdin, Writer: printable.Writer(stdout), ErrWriter: printable.Writer(stderr),
		Metadata:        map[string]any{onTerminal: isTerminal(stdout)},
		HideHelpCommand: true, // or "help" could not be a topic
		ExitErrHandler:  func(context.Context, *cli.Command, error) {},
	}
	_ = root.Walk(func(cmd *cli.Command) error {
		cmd.OnUsageError = func(_ context.Context, cmd *cli.Command, err error, _ bool) error { return misuse(cmd, "%w", err) }
		return nil
	})
	err := root.Run(ctx, args)
	if err == nil {
		return 0
	}
	fmt.Fprintln(root.ErrWriter, "mq:", err)
	if _, ok := errors.AsType[usageError](err); ok {
		return exitUsage
	}
	return exitFailure
}

// A usageError is a mistake in the command line or the config file.
type usageError struct{ error }

func misuse(cmd *cli.Command, format string, args ...any) error {
	return usageError{fmt.Errorf("%w; see \"%s -h\"", fmt.Errorf(format, args...), cmd.FullName())}
}

func needsSubcommand(_ context.Context, cmd *cli.Command) error {
	if cmd.Args().Present() {
		return misuse(cmd, "there is no command %q", cmd.Args().First())
	}
	var names []string
	for _, sub := range cmd.Commands {
		names = append(names, sub.Name)
	}
	return misuse(cmd, "give a command: %s", strings.Join(names, ", "))
}

func noArguments(_ context.Context, cmd *cli.Command) error {
	if cmd.Args().Present() {
		return misuse(cmd, "unexpected argument %q", cmd.Args().First())
	}
	return nil
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "unknown"
}
