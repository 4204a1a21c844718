package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/tiercache/tiercache/examples/shop/service"
)

// A tally counts what shoppers saw.
type tally struct {
	reads  int
	failed int // answered with a server error
	old    int // showed oldPrice
	stale  int // marked as standing in for the database
}

func (t *tally) add(u tally) {
	*t = tally{t.reads + u.reads, t.failed + u.failed, t.old + u.old, t.stale + u.stale}
}

// view fetches one product. The replica is counted modulo their number.
func (f *fleet) view(ctx context.Context, replica, id int) tally {
	seen := tally{reads: 1}
	status, header, body := f.request(ctx, http.MethodGet, replica, fmt.Sprintf("/products/%d", id), "")
	if status == http.StatusNotFound && id > f.products {
		return seen
	}
	var product service.Product
	if status != http.StatusOK || json.Unmarshal(body, &product) != nil || product.ID != int64(id) {
		seen.failed++
	}
	if product.Cents == oldPrice {
		seen.old++
	}
	if header.Get(service.StaleHeader) != "" {
		seen.stale++
	}
	return seen
}

// browse has some shoppers view each of the products from first to last on each
// replica, as many times over as rounds.
func (f *fleet) browse(ctx context.Context, first, last, rounds int) tally {
	const shoppers = 30
	pages := (last - first + 1) * replicas
	return crowd(ctx, shoppers, rounds*pages, func(i int) tally {
		return f.view(ctx, i, first+i%pages/replicas)
	})
}

// browseAll views every product once on every replica.
func (f *fleet) browseAll(ctx context.Context) tally { return f.browse(ctx, 1, f.products, 1) }

// raisePrices sets the products from 1 to last to newPrice, on the first replica.
func (f *fleet) raisePrices(ctx context.Context, last int) {
	var writers sync.WaitGroup
	for id := 1; id <= last; id++ {
		writers.Go(func() {
			path := fmt.Sprintf("/products/%d/price", id)
			if status, _, _ := f.request(ctx, http.MethodPut, 0, path, strconv.Itoa(newPrice)); status != http.StatusNoContent {
				f.abort(fmt.Errorf("PUT %s: status %d", path, status))
			}
		})
	}
	writers.Wait()
}

// request aborts the fleet if a replica gives no answer at all.
func (f *fleet) request(ctx context.Context, method string, replica int, path, body string) (status int, header http.Header, answer []byte) {
	req, err := http.NewRequestWithContext(ctx, method, f.urls[replica%replicas]+path, strings.NewReader(body))
	if err != nil {
		f.abort(err)
		return 0, nil, nil
	}
	resp, err := f.client.Do(req)
	if err != nil {
		f.abort(err)
		return 0, nil, nil
	}
	defer resp.Body.Close()
	if answer, err = io.ReadAll(resp.Body); err != nil {
		f.abort(err)
	}
	return resp.StatusCode, resp.Header, answer
}
