package service

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

// rush sends the buyers to the replicas in turn, and checks that all but
// the winners of the items are turned away. It returns the winners' orders.
func rush(t *testing.T, replicas []*Shop, path, bodyFormat string) (won []Order) {
	buyers := 10_000
	if strings.HasSuffix(t.Name(), "/miniredis") {
		buyers = 200 // it builds an interpreter for each script that it runs
	}
	var routes []http.Handler
	for _, shop := range replicas {
		routes = append(routes, shop.Routes())
	}

	var mu sync.Mutex
	crowd(buyers, func(i int) {
		w := request(routes[i%len(routes)], "POST", path, fmt.Sprintf(bodyFormat, i))
		if w.Code == http.StatusConflict {
			return
		}
		var order Order
		if err := json.Unmarshal(w.Body.Bytes(), &order); err != nil {
			t.Errorf("buyer %d: %d %s", i, w.Code, w.Body)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		won = append(won, order)
	})
	equal(t, "buyers who won", len(won), items)
	return won
}

// checkStored checks that the database holds the winners' orders, and no others.
func checkStored(t *testing.T, s site, won []Order) {
	t.Helper()
	orders, err := queryAll(t.Context(), s.db, scanOrder, selectOrders)
	must(t, err)
	equal(t, "orders stored", len(orders), items)
	stored := make(map[string]Order)
	for _, order := range orders {
		stored[order.ID] = order
	}
	for _, order := range won {
		order.Status = Unpaid
		equal(t, "a winner's order", stored[order.ID], order)
	}
}

func TestARushOnTheDatabaseSellsExactlyTheStock(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		replicas := []*Shop{s.replica(), s.replica(), s.replica()}
		checkStored(t, s, rush(t, replicas, "/orders", `{"product": 1, "buyer": "buyer %d"}`))
		for _, shop := range replicas {
			equal(t, "stock shown", shownStock(t, shop), 0)
		}
	})
}

func TestAFlashSaleSellsExactlyTheStockThoughAWorkerDies(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		replicas := []*Shop{s.replica(), s.replica(), s.replica()}
		sale := startSale(t, replicas[0], items)

		// The first worker dies between its first commit and its acknowledgement.
		life, kill := context.WithCancel(t.Context())
		doomed := s.replica(before(func(command string) error {
			if command == "xdel" {
				kill()
			}
			return life.Err()
		}))
		ctx, stop := context.WithCancel(t.Context())
		var workers sync.WaitGroup
		defer workers.Wait()
		defer stop()
		defer kill()
		takenOver := make(chan struct{})
		workers.Go(func() {
			doomed.Work(life)
			stored, _ := s.db.saleOrders(ctx, sale.ID)
			queued, _, _ := replicas[0].till.queued(ctx, items)
			if len(stored) == 0 || len(queued) < len(stored) {
				t.Errorf("the worker died with %d orders stored and %d queued, want some that are both", len(stored), len(queued))
			}
			for _, shop := range replicas {
				workers.Go(func() { shop.Work(ctx) })
			}
			close(takenOver)
		})

		won := rush(t, replicas, "/sales/1/orders", `{"buyer": "buyer %d"}`)
		if t.Failed() {
			return
		}
		<-takenOver
		for {
			queued, _, err := replicas[0].till.queued(ctx, 1)
			if must(t, err); len(queued) == 0 {
				break
			}
			time.Sleep(10 * time.Millisecond)
		}

		checkStored(t, s, won)
		equal(t, "units left", left(t, replicas[1], sale), 0)
		equal(t, "stock shown", shownStock(t, replicas[2]), 0)
		equal(t, "repairs", reconcile(t, replicas[0], sale), Repairs{})
	})
}
