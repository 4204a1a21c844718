package main

import (
	"context"
	"strconv"

	"github.com/maypok86/otter/v2"

	"github.com/tiercache/tiercache/tiered"
)

// The nodes here answer Get with some other read.

type (
	productNode   = tiercache[string, product]
	productConfig = tiered.Config[string, product]
)

type getOrLoader struct {
	*productNode
	load func(context.Context, string) (product, error)
}

func openGetOrLoad(s productSetup) (productCache, error) {
	c, err := newTiercache(s, productConfig{})
	return &getOrLoader{c, s.load}, err
}

// Get makes a closure for each call, as a user would.
func (c *getOrLoader) Get(ctx context.Context, key string, dst *product) (err error) {
	*dst, err = c.cache.GetOrLoad(ctx, key, func(ctx context.Context) (product, error) { return c.load(ctx, key) })
	return err
}

type otterLoading struct {
	*otterCache[string, product]
}

func openOtterLoading(s productSetup) (productCache, error) {
	c, err := openOtter(s)
	if err != nil {
		return nil, err
	}
	return otterLoading{c.(*otterCache[string, product])}, nil
}

func (c otterLoading) Get(ctx context.Context, key string, dst *product) error {
	v, err := c.cache.Get(ctx, key, otter.LoaderFunc[string, *product](func(ctx context.Context, key string) (*product, error) {
		loaded, err := c.load(ctx, key)
		return &loaded, err
	}))
	if err == nil {
		c.copyOut(dst, v)
	}
	return err
}

type peeker struct {
	*productNode
}

func openPeek(s productSetup) (productCache, error) {
	c, err := newTiercache(s, productConfig{})
	return peeker{c}, err
}

// Get loads what Peek does not find, so that the cache can be primed.
func (c peeker) Get(ctx context.Context, key string, dst *product) (err error) {
	var ok bool
	if *dst, ok, err = c.cache.Peek(ctx, key); ok || err != nil {
		return err
	}
	return c.productNode.Get(ctx, key, dst)
}

func openTagged(s productSetup) (productCache, error) {
	return newTiercache(s, productConfig{Tags: func(_ string, p product) []string {
		return []string{p.Category, "seller:" + strconv.FormatInt(p.ID%100, 10)}
	}})
}
