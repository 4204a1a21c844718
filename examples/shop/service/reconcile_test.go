package service

import (
	"crypto/rand"
	"errors"
	"testing"
)

func TestReconcileMends(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		ctx, shop := t.Context(), s.replica()
		sale, rdb := startSale(t, shop, 5), shop.till.rdb
		check := func(damage string, want Repairs, wantLeft int64) {
			t.Helper()
			equal(t, "repairs of "+damage, reconcile(t, shop, sale), want)
			equal(t, "units left after "+damage, left(t, shop, sale), wantLeft)
			equal(t, "further repairs of "+damage, reconcile(t, shop, sale), Repairs{})
		}

		ada := buy(t, shop, sale, "ada")
		check("nothing but a queued order", Repairs{}, 4)

		must(t, rdb.Set(ctx, shop.till.saleKey(sale.ID, "left"), 50, 0).Err())
		check("a wrong count", Repairs{Adjusted: -46}, 4)

		buy(t, shop, sale, "bob")
		must(t, rdb.Del(ctx, shop.till.queueKey()).Err())
		check("a lost queue", Repairs{Stored: 1}, 3)

		must(t, s.db.settleOrder(ctx, ada, Cancelled))
		check("a cancellation that Redis missed", Repairs{Released: 1, Adjusted: 1}, 4)

		must(t, rdb.Del(ctx, shop.till.keys(sale.ID)...).Err())
		_, err := shop.Buy(ctx, sale.ID, "cy")
		equal(t, "buying from an emptied Redis", err, ErrNotLoaded)
		check("an emptied Redis", Repairs{Restored: 1, Adjusted: 4}, 4)
	})
}

func TestTheDatabaseRefusesWhatRedisOversells(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		ctx, shop := t.Context(), s.replica()
		sale, rdb := startSale(t, shop, 2), shop.till.rdb
		buy(t, shop, sale, "ada")

		// As after a failover to a replica that lags.
		must(t, rdb.Del(ctx, shop.till.saleKey(sale.ID, "holders")).Err())
		must(t, rdb.Set(ctx, shop.till.saleKey(sale.ID, "left"), 3, 0).Err())
		for _, buyer := range []string{"ada", "bob", "cy"} {
			buy(t, shop, sale, buyer)
		}

		equal(t, "repairs", reconcile(t, shop, sale), Repairs{Released: 2, Restored: 1})
		equal(t, "orders that stand", s.count(Unpaid), 2)
		equal(t, "orders refused", s.count(Refused), 2)
		_, err := shop.Buy(ctx, sale.ID, "dee")
		equal(t, "the sale is sold out", errors.Is(err, ErrSoldOut), true)
	})
}

// Before each of the reconciliation's commands, another replica cancels an order
// and takes two more.
func TestReconcileDoesNotRaceLiveOrders(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		shop := s.replica()
		sale := startSale(t, shop, items)
		another := func() Order { return buy(t, shop, sale, rand.Text()) }
		live := []Order{another()}
		auditor := s.replica(before(func(string) error {
			_, err := shop.Cancel(t.Context(), live[0].ID)
			live = append(live[1:], another(), another())
			return err
		}))

		equal(t, "repairs", reconcile(t, auditor, sale), Repairs{})
		equal(t, "units left", left(t, shop, sale), int64(items-len(live)))
		must(t, shop.StoreQueued(t.Context()))
		equal(t, "orders that stand", s.count(Unpaid), len(live))
	})
}
