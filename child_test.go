package tiercache_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/tiered"
)

// A child is this test binary, run as a real process so that it can be killed.
// Each role prints lines for its parent, and then hangs at its worst moment.
type child struct {
	cmd   *exec.Cmd
	lines []string
}

const roleVariable, addrVariable = "TIERCACHE_CHILD_ROLE", "TIERCACHE_CHILD_ADDR"

// startChild returns once the child hangs.
func startChild(f *fleet, role string) *child {
	c := &child{cmd: exec.Command(os.Args[0])}
	c.cmd.Env = append(os.Environ(), roleVariable+"="+role, addrVariable+"="+f.addr)
	c.cmd.Stderr = os.Stderr
	_, err := c.cmd.StdinPipe()
	must(f.T, err)
	out, err := c.cmd.StdoutPipe()
	must(f.T, err)
	must(f.T, c.cmd.Start())
	f.Cleanup(c.kill)

	for lines := bufio.NewScanner(out); lines.Scan(); c.lines = append(c.lines, lines.Text()) {
		if lines.Text() == "hanging" {
			return c
		}
	}
	f.Fatal("the child ended early")
	return nil
}

func (c *child) kill() {
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}

func playChild(role string) {
	hang := func() error {
		fmt.Println("hanging")
		_, _ = io.Copy(io.Discard, os.Stdin) // until the parent is gone
		os.Exit(0)
		return nil
	}
	client, err := tiered.NewClient(redis.NewClient(&redis.Options{Addr: os.Getenv(addrVariable)}), steady)
	switch {
	case err != nil:
	case role == "update":
		err = client.Update(context.Background(), func(context.Context) error { return hang() }, tiered.Ref{Cache: "c", Keys: []string{"k"}})
	case role == "worker":
		calls := 0
		_, err = tiered.New(client, config{Name: "c", TTL: time.Hour, WriteBehind: new(tiered.WriteBehind),
			Store: func(_ context.Context, values map[string]int) error {
				err := json.NewEncoder(os.Stdout).Encode(values)
				if calls++; calls == 2 {
					return hang()
				}
				return err
			}})
		time.Sleep(3 * patience)
	}
	log.Fatal("the child did not hang: ", err)
}
