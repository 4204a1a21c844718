package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tiercache/tiercache/tiered"
)

func (a *app) invalidateCommand() *cobra.Command {
	var (
		ref    tiered.Ref
		quoted bool
	)
	cmd := &cobra.Command{
		Use:   "invalidate {CACHE KEY... | CACHE --all | --tag TAG}",
		Short: "Invalidate keys, a tag or a whole cache, in Redis and in every process",
		Example: `  tiercache invalidate product 42 43
  tiercache invalidate product --all
  tiercache invalidate --tag category:7`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				ref.Cache, ref.Keys = args[0], args[1:]
			}
			if quoted {
				if err := errors.Join(unquote(ref.Keys), unquote(ref.Tags)); err != nil {
					return err
				}
			}
			switch {
			case len(args) == 0 && len(ref.Tags) == 0, len(args) == 1 && !ref.All:
				return usagef("name a cache and its keys, a cache and --all, or a --tag")
			case ref.All && len(args) != 1:
				return usagef("--all takes the name of one cache, and no keys")
			}
			if err := checkRef(ref); err != nil {
				return err
			}
			return a.invalidate(cmd.Context(), ref)
		},
	}
	cmd.Flags().BoolVar(&ref.All, "all", false, "every key of the cache")
	cmd.Flags().StringArrayVar(&ref.Tags, "tag", nil, "the entries, in any cache, that have this `tag`; may be repeated")
	cmd.Flags().BoolVar(&quoted, "quoted", false, quotedUsage)
	return cmd
}

func checkCache(cache string) error {
	if (tiered.Ref{Cache: cache, All: true}).Check() != nil {
		return usagef("%.50q is not a cache's name; in the Redis key tc:product:42, the cache is product and the key is 42", cache)
	}
	return nil
}

func checkRef(ref tiered.Ref) error {
	if err := checkCache(ref.Cache); err != nil && (ref.All || len(ref.Keys) > 0) {
		return err
	}
	for _, key := range ref.Keys {
		if len(key) > tiered.MaxKeySize {
			return usagef("a key of %d bytes is over the limit of %d", len(key), tiered.MaxKeySize)
		}
	}
	return withCode(exitUsage, ref.Check())
}

func (a *app) invalidate(ctx context.Context, ref tiered.Ref) error {
	rdb, err := a.openRedis(a.redisURL)
	if err != nil {
		return err
	}
	defer rdb.Close()
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	client, err := a.newClient(rdb, quiet)
	if err != nil {
		return err
	}
	defer client.Close()

	if err = client.Invalidate(ctx, ref); errors.Is(err, tiered.ErrDeferred) {
		err = client.Sync(ctx)
	}
	if err != nil {
		return unavailable(fmt.Errorf("no acknowledgement from Redis, so run this again: %w", err))
	}
	return a.print(invalidated{name(ref.Cache), ref.All, len(ref.Keys), len(ref.Tags)})
}

type invalidated struct {
	Cache name `json:"cache,omitempty"`
	All   bool `json:"all"`
	Keys  int  `json:"keys"`
	Tags  int  `json:"tags"`
}

func (r invalidated) String() string {
	var parts []string
	if r.All {
		parts = append(parts, "all of "+r.Cache.String())
	}
	if r.Keys > 0 {
		parts = append(parts, plural(r.Keys, "key")+" of "+r.Cache.String())
	}
	if r.Tags > 0 {
		parts = append(parts, plural(r.Tags, "tag"))
	}
	return "invalidated " + strings.Join(parts, " and ")
}
