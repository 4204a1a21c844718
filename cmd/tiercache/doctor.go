package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check Redis's version, permissions, eviction policy and latency",
		Long: "Check Redis's version, permissions, eviction policy and latency.\n" +
			"Run it as the application's Redis user, from where the application runs.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.doctor(cmd.Context()) },
	}
}

// The outcomes of a check. Only a failure changes the exit code.
const (
	pass = "ok"
	warn = "warn"
	fail = "fail"
)

type finding struct {
	Name   string `json:"check"`
	Server string `json:"server,omitempty"` // on a Cluster
	Status string `json:"status"`
	Detail string `json:"detail"`
	Median span   `json:"median,omitempty"`
	Max    span   `json:"max,omitempty"`
}

func failed(name string, err error) finding {
	return finding{Name: name, Status: fail, Detail: err.Error()}
}

func (c finding) String() string {
	if c.Server != "" {
		c.Detail = c.Server + ": " + c.Detail
	}
	return fmt.Sprintf("%-4s  %-10s  %s", c.Status, c.Name, c.Detail)
}

func (a *app) doctor(ctx context.Context) error {
	rdb, err := a.openRedis(a.redisURL)
	if err != nil {
		return err
	}
	defer rdb.Close()
	checks, err := a.checkPrimaries(ctx, rdb)
	if err != nil {
		return unavailable(fmt.Errorf("connecting to Redis: %w", err))
	}
	checks = append(checks, a.checkStream(ctx, rdb)...)

	failures := 0
	for _, c := range checks {
		if c.Status == fail {
			failures++
		}
		if err := a.print(c); err != nil {
			return err
		}
	}
	if failures > 0 {
		return fmt.Errorf("%s failed", plural(failures, "check"))
	}
	return nil
}

// checkPrimaries returns an error if Redis cannot be reached at all.
func (a *app) checkPrimaries(ctx context.Context, rdb redis.UniversalClient) ([]finding, error) {
	cluster, ok := rdb.(*redis.ClusterClient)
	if !ok {
		return a.checkServer(ctx, rdb)
	}
	var (
		mu  sync.Mutex
		all []finding
	)
	err := cluster.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
		checks, err := a.checkServer(ctx, node)
		if err != nil {
			checks = []finding{failed("connection", err)}
		}
		mu.Lock()
		defer mu.Unlock()
		for _, c := range checks {
			c.Server = node.Options().Addr
			all = append(all, c)
		}
		return nil
	})
	slices.SortStableFunc(all, func(a, b finding) int { return strings.Compare(a.Server, b.Server) })
	return all, err
}
