package service

import (
	"context"
	"fmt"
	"net/http"

	"github.com/tiercache/tiercache/tiered"
)

// StaleHeader is set on an expired product that stands in for a failing database.
const StaleHeader = "Shop-Stale"

// CatalogRoutes serves the products of any catalog.
func CatalogRoutes(catalog Catalog) *http.ServeMux {
	c := catalogAPI{catalog}
	mux := http.NewServeMux()
	mux.Handle("GET /products/{id}", endpoint{"product", http.StatusOK, c.product})
	mux.Handle("PUT /products/{id}/price", endpoint{"product", http.StatusNoContent, c.setPrice})
	return mux
}

// Routes serves the shop's products, orders and flash sales.
func (s *Shop) Routes() *http.ServeMux {
	a := shopAPI{s}
	mux := CatalogRoutes(s.products)
	mux.Handle("POST /orders", endpoint{"product", http.StatusCreated, a.placeOrder})
	mux.Handle("GET /orders/{id}", orderEndpoint(s.Order))
	mux.Handle("POST /orders/{id}/pay", orderEndpoint(s.Pay))
	mux.Handle("POST /orders/{id}/cancel", orderEndpoint(s.Cancel))
	mux.Handle("POST /sales", endpoint{"product", http.StatusCreated, a.startSale})
	mux.Handle("GET /sales/{id}", endpoint{"sale", http.StatusOK, a.sale})
	mux.Handle("POST /sales/{id}/orders", endpoint{"sale", http.StatusAccepted, a.buy})
	mux.Handle("POST /sales/{id}/reconcile", endpoint{"sale", http.StatusOK, a.reconcile})
	return mux
}

type catalogAPI struct{ catalog Catalog }

func (c catalogAPI) product(w http.ResponseWriter, r *http.Request) (any, error) {
	id, err := pathID(r)
	if err != nil {
		return nil, err
	}
	ctx, report := tiered.WithReport(r.Context())
	product, err := c.catalog.Product(ctx, id)
	if report.Stale() {
		w.Header().Set(StaleHeader, "true")
	}
	return product, err
}

func (c catalogAPI) setPrice(w http.ResponseWriter, r *http.Request) (any, error) {
	const want = "a positive whole number of cents"
	id, err := pathID(r)
	if err != nil {
		return nil, err
	}
	var cents int64
	if err := decode(w, r, &cents, want); err != nil {
		return nil, err
	}
	if cents < 1 {
		return nil, fmt.Errorf("%w: the body must be %s", ErrInvalid, want)
	}
	return nil, c.catalog.SetPrice(r.Context(), id, cents)
}

type shopAPI struct{ shop *Shop }

func (a shopAPI) placeOrder(w http.ResponseWriter, r *http.Request) (any, error) {
	body := struct {
		Product  *int64
		Buyer    string
		Quantity int64
	}{Quantity: 1}
	if err := decode(w, r, &body, `like {"product": 1, "buyer": "ada", "quantity": 2}`); err != nil {
		return nil, err
	}
	if body.Product == nil {
		return nil, errNoProduct
	}
	return a.shop.PlaceOrder(r.Context(), *body.Product, body.Buyer, body.Quantity)
}

var errNoProduct = fmt.Errorf("%w: product is required", ErrInvalid)

func orderEndpoint(call func(context.Context, string) (Order, error)) endpoint {
	return endpoint{"order", http.StatusOK, func(_ http.ResponseWriter, r *http.Request) (any, error) {
		return call(r.Context(), r.PathValue("id"))
	}}
}

func (a shopAPI) startSale(w http.ResponseWriter, r *http.Request) (any, error) {
	var body struct {
		Product      *int64
		Units, Cents int64
	}
	if err := decode(w, r, &body, `like {"product": 1, "units": 10, "cents": 500}`); err != nil {
		return nil, err
	}
	if body.Product == nil {
		return nil, errNoProduct
	}
	return a.shop.StartSale(r.Context(), *body.Product, body.Units, body.Cents)
}

func (a shopAPI) sale(_ http.ResponseWriter, r *http.Request) (any, error) {
	id, err := pathID(r)
	if err != nil {
		return nil, err
	}
	sale, left, err := a.shop.Sale(r.Context(), id)
	return struct {
		Sale
		Left int64 `json:"left"`
	}{sale, left}, err
}

func (a shopAPI) buy(w http.ResponseWriter, r *http.Request) (any, error) {
	id, err := pathID(r)
	if err != nil {
		return nil, err
	}
	var body struct{ Buyer string }
	if err := decode(w, r, &body, `like {"buyer": "ada"}`); err != nil {
		return nil, err
	}
	return a.shop.Buy(r.Context(), id, body.Buyer)
}

func (a shopAPI) reconcile(_ http.ResponseWriter, r *http.Request) (any, error) {
	id, err := pathID(r)
	if err != nil {
		return nil, err
	}
	return a.shop.Reconcile(r.Context(), id)
}
