package service

import (
	"context"
	_ "embed" // for the scripts
	"errors"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed take.lua
	takeSource string
	//go:embed release.lua
	releaseSource string
	//go:embed mend.lua
	mendSource string

	takeScript    = redis.NewScript(takeSource)
	releaseScript = redis.NewScript(releaseSource)
	mendScript    = redis.NewScript(mendSource)
)

// A till keeps the flash sales' stock in Redis. That is data, not a cache, so it
// goes through go-redis directly.
//
//	queue           stream  orders that may not be in the database yet
//	<sale>:left     string  the sale's units, less its holders
//	<sale>:holders  hash    from each buyer with a unit to the id of the order
//	<sale>:ended    set     the ids of orders that have given their unit back
//
// A buyer's name is only ever a field or a value, never part of a key or a script.
type till struct {
	rdb    redis.UniversalClient
	prefix string
}

// A claim is an order as Redis knows it.
type claim struct {
	order string
	sale  int64
	buyer string
}

// The hash tag keeps a script's keys in one slot of a cluster.
func (t till) queueKey() string { return t.prefix + ":{till}:queue" }

func (t till) saleKey(sale int64, part string) string {
	return fmt.Sprintf("%s:{till}:%d:%s", t.prefix, sale, part)
}

// keys returns the KEYS of every script.
func (t till) keys(sale int64) []string {
	return []string{t.saleKey(sale, "left"), t.saleKey(sale, "holders"), t.saleKey(sale, "ended"), t.queueKey()}
}

// take deducts a unit and queues the claim, unless the buyer has one already. It
// returns the id of the order that the buyer now holds.
func (t till) take(ctx context.Context, c claim) (string, error) {
	reply, err := takeScript.Run(ctx, t.rdb, t.keys(c.sale), c.order, c.sale, c.buyer).Text()
	switch reply {
	case "sold out":
		return "", ErrSoldOut
	case "not loaded":
		return "", ErrNotLoaded
	}
	return reply, err
}

// release returns the unit of an order that has ended, if it still holds one.
func (t till) release(ctx context.Context, o Order) error {
	return releaseScript.Run(ctx, t.rdb, t.keys(o.Sale), o.ID, o.Buyer).Err()
}

// mend takes the units of the ended orders, gives the live ones theirs, and recounts.
func (t till) mend(ctx context.Context, sale Sale, ended, live []Order) (Repairs, error) {
	args := []any{sale.Units, len(ended)}
	for _, orders := range [][]Order{ended, live} {
		for _, o := range orders {
			args = append(args, o.ID, o.Buyer)
		}
	}
	counts, err := mendScript.Run(ctx, t.rdb, t.keys(sale.ID), args...).Int64Slice()
	if err != nil {
		return Repairs{}, err
	}
	return Repairs{Released: counts[0], Restored: counts[1], Adjusted: counts[2]}, nil
}

func (t till) left(ctx context.Context, sale int64) (int64, error) {
	left, err := t.rdb.Get(ctx, t.saleKey(sale, "left")).Int64()
	if errors.Is(err, redis.Nil) {
		return 0, ErrNotLoaded
	}
	return max(left, 0), err
}

func (t till) holders(ctx context.Context, sale int64) (map[string]string, error) {
	return t.rdb.HGetAll(ctx, t.saleKey(sale, "holders")).Result()
}

// queued returns the oldest claims, and leaves them queued until their receipts
// are acknowledged. No worker owns a claim, so none has to be taken over.
func (t till) queued(ctx context.Context, most int64) (claims []claim, receipts []string, err error) {
	entries, err := t.rdb.XRangeN(ctx, t.queueKey(), "-", "+", most).Result()
	for _, entry := range entries {
		field := func(name string) string { return fmt.Sprint(entry.Values[name]) }
		sale, _ := strconv.ParseInt(field("sale"), 10, 64) // a malformed entry matches no sale, and is dropped
		claims = append(claims, claim{field("order"), sale, field("buyer")})
		receipts = append(receipts, entry.ID)
	}
	return claims, receipts, err
}

func (t till) acknowledge(ctx context.Context, receipts []string) error {
	return t.rdb.XDel(ctx, t.queueKey(), receipts...).Err()
}
