package service

import (
	"database/sql"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"github.com/tiercache/tiercache/tiered"
)

// StaleHeader is set on an expired product that stands in for a failing database.
const StaleHeader = "Shop-Stale"

// Handler serves a catalog:
//
//	GET /products/{id}        the product, as JSON
//	PUT /products/{id}/price  the body is the new price, in cents
func Handler(catalog Catalog) http.Handler {
	h := handler{catalog}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /products/{id}", withID(h.product))
	mux.HandleFunc("PUT /products/{id}/price", withID(h.setPrice))
	return http.MaxBytesHandler(mux, 1<<10)
}

type handler struct{ catalog Catalog }

func (h handler) product(w http.ResponseWriter, r *http.Request, id int64) {
	ctx, report := tiered.WithReport(r.Context())
	product, err := h.catalog.Product(ctx, id)
	if err != nil {
		fail(w, err)
		return
	}
	if report.Stale() {
		w.Header().Set(StaleHeader, "true")
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(product) // fails only if the caller has left
}

func (h handler) setPrice(w http.ResponseWriter, r *http.Request, id int64) {
	var cents int64
	if err := json.NewDecoder(r.Body).Decode(&cents); err != nil || cents <= 0 {
		http.Error(w, "the body must be a positive whole number of cents", http.StatusBadRequest)
		return
	}
	if err := h.catalog.SetPrice(r.Context(), id, cents); err != nil {
		fail(w, err)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

func withID(serve func(http.ResponseWriter, *http.Request, int64)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
		if err != nil {
			http.Error(w, "the id must be a whole number", http.StatusBadRequest)
			return
		}
		serve(w, r, id)
	}
}

func fail(w http.ResponseWriter, err error) {
	if errors.Is(err, sql.ErrNoRows) {
		http.Error(w, "no such product", http.StatusNotFound)
		return
	}
	http.Error(w, "the catalog is unavailable", http.StatusServiceUnavailable)
}
