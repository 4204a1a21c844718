package service

import (
	"errors"
	"testing"
	"time"
)

func TestAnOrderReturnsItsStockOnce(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		ctx, a, b := t.Context(), s.replica(), s.replica()
		sale := startSale(t, a, 10)
		both := func(buyer string) []Order {
			order, err := a.PlaceOrder(ctx, 1, buyer, 5)
			must(t, err)
			return []Order{order, buy(t, a, sale, buyer)}
		}
		check := func(when string, holders int64) {
			t.Helper()
			equal(t, "stock shown "+when, shownStock(t, b), 90-5*holders)
			equal(t, "units left "+when, left(t, b, sale), 10-holders)
		}
		paid, cancelled, unpaid := both("ada"), both("bob"), both("cy")
		check("at first", 3)

		for i := range 2 {
			_, err := a.Pay(ctx, paid[i].ID)
			must(t, err)
			crowd(4, func(int) {
				if _, err := a.Cancel(ctx, cancelled[i].ID); err != nil {
					t.Error(err)
				}
			})
		}
		must(t, a.ExpireUnpaid(ctx, time.Now().Add(-time.Hour)))
		check("after the cancellations", 2)

		crowd(3, func(int) {
			if err := a.ExpireUnpaid(ctx, time.Now().Add(time.Hour)); err != nil {
				t.Error(err)
			}
		})
		for i := range 2 {
			_, err := a.Pay(ctx, unpaid[i].ID)
			equal(t, "paying too late is refused", errors.Is(err, ErrSettled), true)
			_, err = a.Cancel(ctx, paid[i].ID)
			equal(t, "cancelling too late is refused", errors.Is(err, ErrSettled), true)
		}
		check("after the expiry", 1)

		buy(t, a, sale, "bob")
		_, err := a.Cancel(ctx, cancelled[1].ID)
		must(t, err)
		equal(t, "units left after a repeat of bob's old cancellation", left(t, b, sale), 8)
	})
}

func TestAnOrderFailsItsCheckAfterAnyWrite(t *testing.T) {
	ctx, db := t.Context(), newSite(t, "").db
	_, version, err := db.versionedProduct(ctx, 1)
	must(t, err)
	must(t, db.SetPrice(ctx, 1, 900))
	equal(t, "error", db.placeOrder(ctx, Order{ID: "a", Product: 1, Quantity: 1}, version), errChanged)
}

func TestABuyersNameIsOnlyText(t *testing.T) {
	names := []string{"ada", "Ada", "ada ", "007", "7", "sold out", "1:left", "{till}*", `'); DROP TABLE orders; --`, `]] .. "%s" \`, "<b>艾达</b>"}
	eachSite(t, func(t *testing.T, s site) {
		shop := s.replica()
		sale := startSale(t, shop, items)
		for _, name := range names {
			first, again := buy(t, shop, sale, name), buy(t, shop, sale, name)
			equal(t, "the order on a second try", again.ID, first.ID)
			equal(t, "the stored buyer", again.Buyer, name)
		}
		equal(t, "orders", s.count(Unpaid), len(names))
		equal(t, "repairs", reconcile(t, shop, sale), Repairs{})
	})
}
