package service

import (
	"context"
	"errors"
)

// Repairs counts the differences that a reconciliation found and mended.
type Repairs struct {
	Stored   int64 `json:"stored"`   // orders that held a unit, but were neither queued nor stored
	Released int64 `json:"released"` // orders that had ended, but still held a unit
	Restored int64 `json:"restored"` // stored orders that Redis had forgotten
	Adjusted int64 `json:"adjusted"` // the change to the count of units left
}

// Reconcile makes Redis and the database agree about a sale. The sale stays open
// meanwhile.
func (s *Shop) Reconcile(ctx context.Context, saleID int64) (Repairs, error) {
	sale, err := s.sales.Get(ctx, saleID)
	if err != nil {
		return Repairs{}, err
	}
	return s.reconcile(ctx, sale)
}

// reconcile never writes a count that it has worked out itself, since an order
// taken in between would be overwritten and its unit sold again. It sends Redis
// facts about single orders, and the script recounts.
func (s *Shop) reconcile(ctx context.Context, sale Sale) (Repairs, error) {
	// In this order, a holder missing from the database is lost, not just late.
	holders, err := s.till.holders(ctx, sale.ID)
	if err != nil {
		return Repairs{}, err
	}
	if err := s.StoreQueued(ctx); err != nil {
		return Repairs{}, err
	}
	orders, err := s.db.saleOrders(ctx, sale.ID)
	if err != nil {
		return Repairs{}, err
	}

	var live, ended []Order
	for _, order := range orders {
		held := holders[order.Buyer] == order.ID
		if held {
			delete(holders, order.Buyer)
		}
		if order.Status.holdsStock() {
			live = append(live, order)
		} else if held {
			ended = append(ended, order)
		}
	}
	var lost []claim
	for buyer, id := range holders {
		lost = append(lost, claim{id, sale.ID, buyer})
	}
	if err := s.db.storeClaims(ctx, lost); err != nil {
		return Repairs{}, err
	}

	repairs, err := s.till.mend(ctx, sale, ended, live)
	repairs.Stored = int64(len(lost))
	return repairs, err
}

func (s *Shop) reconcileAll(ctx context.Context) error {
	sales, err := s.db.allSales(ctx)
	for _, sale := range sales {
		repairs, cause := s.reconcile(ctx, sale)
		if err = errors.Join(err, cause); repairs != (Repairs{}) {
			s.log.Warn("shop: mended a sale", "sale", sale.ID, "repairs", repairs)
		}
	}
	return err
}
