package main

import (
	"maps"
	"slices"
	"time"
)

// A model describes the values of type V.
type model[V any] struct {
	// build returns the origin's value for id. It must cost next to nothing.
	build func(id int) V
	// valid is the check made on every read, so it too must be cheap.
	valid func(v *V, id int) bool
	// equal is the full check, made before the clock starts.
	equal func(a, b V) bool
	// isolate copies what v shares with a cached value; nil if that is nothing.
	isolate func(v *V)
}

// A product is about 250 bytes of msgpack, and plain assignment copies it.
type product struct {
	ID          int64
	SKU         string
	Name        string
	Description string
	Category    string
	Cents       int64
	Stock       int32
	Rating      float64
	Active      bool
	Updated     time.Time
}

var products = model[product]{
	build: newProduct,
	valid: func(p *product, id int) bool { return p.ID == int64(id) && p.Cents == priceOf(id) },
	equal: equalProducts,
}

func equalProducts(a, b product) bool {
	a.Updated, b.Updated = a.Updated.UTC(), b.Updated.UTC() // a codec need not keep the zone's name
	return a == b
}

func priceOf(id int) int64 { return 999 + 3*int64(id) }

func newProduct(id int) product {
	return product{
		ID:          int64(id),
		SKU:         "KTL-1700-STEEL",
		Name:        "Gooseneck kettle, 1.7 litres",
		Description: "Brushed steel, with five temperature settings and a base that keeps water warm.",
		Category:    "kitchen/kettles",
		Cents:       priceOf(id),
		Stock:       340,
		Rating:      4.6,
		Active:      true,
		Updated:     time.Unix(1_700_000_000, 0),
	}
}

// A listing has slices and a map, of which each reader must get its own copy.
type listing struct {
	Product product
	Tags    []string
	Related []int64
	Specs   map[string]string
}

var listings = model[listing]{
	build: func(id int) listing {
		return listing{
			Product: newProduct(id),
			Tags:    []string{"kitchen", "coffee", "steel", "gift"},
			Related: []int64{1021, 1877, 2340, 4096, 5113, 7002},
			Specs:   map[string]string{"power": "1200 W", "volume": "1.7 l", "weight": "1.1 kg", "colour": "silver"},
		}
	},
	valid: func(l *listing, id int) bool { return l.Product.ID == int64(id) && len(l.Specs) == 4 },
	equal: func(a, b listing) bool {
		return equalProducts(a.Product, b.Product) &&
			slices.Equal(a.Tags, b.Tags) && slices.Equal(a.Related, b.Related) && maps.Equal(a.Specs, b.Specs)
	},
	isolate: func(l *listing) {
		l.Tags, l.Related, l.Specs = slices.Clone(l.Tags), slices.Clone(l.Related), maps.Clone(l.Specs)
	},
}
