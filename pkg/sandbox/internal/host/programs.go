package host

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

const (
	grubHeader    = "# GRUB Environment Block\n"
	grubBlockSize = 1024
)

// flags returns a parser that, like the real programs, refuses what it does not know.
func flags() *pflag.FlagSet {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	return set
}

func (c *call) unsupported() error {
	return fmt.Errorf("the sandbox does not play the arguments %q", c.args)
}

func nproc(c *call) (string, error) { return fmt.Sprintln(c.host.opts.CPUs), nil }

func reboot(c *call) (string, error) {
	if tell := c.host.opts.OnReboot; tell != nil && !c.person {
		tell()
	}
	c.host.Reboot()
	return "", nil
}

func blkid(c *call) (string, error) {
	if len(c.args) != 2 || (c.args[0] != "-L" && c.args[0] != "--label") {
		return "", c.unsupported()
	}
	switch {
	case c.args[1] != stateLabel:
		return "", exitError{2, "no such label"}
	case c.host.opts.Multipath:
		return "/dev/mapper/mpatha-part4\n", nil
	}
	return "/dev/vda4\n", nil
}

func fallocate(c *call) (string, error) {
	set := flags()
	digHoles := set.BoolP("dig-holes", "d", false, "")
	if set.Parse(c.args) != nil || !*digHoles || set.NArg() != 1 {
		return "", c.unsupported()
	}
	if _, err := os.Stat(c.host.Path(set.Arg(0))); err != nil {
		return "", err
	}
	if c.host.onReadOnlyState(set.Arg(0)) {
		return "", fmt.Errorf("cannot open %s: read-only file system", set.Arg(0))
	}
	return "", nil
}

func grubEditEnv(c *call) (string, error) {
	if len(c.args) < 2 {
		return "", c.unsupported()
	}
	file, verb := c.host.Path(c.args[0]), c.args[1]
	block, err := os.ReadFile(file)
	size := max(len(block), grubBlockSize)
	if verb == "create" || errors.Is(err, os.ErrNotExist) {
		block, size = []byte(grubHeader), grubBlockSize
	} else if !strings.HasPrefix(string(block), grubHeader) {
		return "", errors.New("invalid environment block")
	}
	variables := slices.DeleteFunc(slices.Collect(strings.Lines(string(block))), func(line string) bool { return line[0] == '#' })

	var listing string
	switch verb {
	case "create":
	case "list":
		listing = strings.Join(variables, "")
	case "set":
		for _, assignment := range c.args[2:] {
			name, _, ok := strings.Cut(assignment, "=")
			if !ok {
				return "", fmt.Errorf("invalid parameter %s", assignment)
			}
			variables = slices.DeleteFunc(variables, func(line string) bool { return strings.HasPrefix(line, name+"=") })
			variables = append(variables, assignment+"\n")
		}
	default:
		return "", c.unsupported()
	}
	content := grubHeader + strings.Join(variables, "")
	if len(content) > size {
		return "", errors.New("environment block too small")
	}
	return listing, os.WriteFile(file, []byte(content+strings.Repeat("#", size-len(content))), 0o644)
}
