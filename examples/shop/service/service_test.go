package service_test

import (
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tiercache/tiercache/examples/shop/service"
	"github.com/tiercache/tiercache/tieredtest"
)

func TestHandler(t *testing.T) {
	db, err := service.OpenDB(t.Context(), filepath.Join(t.TempDir(), "shop.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if err := db.Seed(t.Context(), 2, 500); err != nil {
		t.Fatal(err)
	}
	products, err := service.New(tieredtest.NewClient(t), db, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	handler := service.Handler(products)

	for _, step := range []struct {
		method, path, body string
		status             int
		answer             string
	}{
		{"GET", "/products/2", "", 200, `{"id":2,"name":"Product 2","cents":500}`},
		{"PUT", "/products/2/price", "750", 204, ""},
		{"GET", "/products/2", "", 200, `"cents":750`},
		{"GET", "/products/3", "", 404, "no such product"},
		{"PUT", "/products/3/price", "750", 404, "no such product"},
		{"GET", "/products/two", "", 400, "whole number"},
		{"PUT", "/products/2/price", "7.50", 400, "whole number"},
		{"PUT", "/products/2/price", "-1", 400, "positive"},
	} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(step.method, step.path, strings.NewReader(step.body)))
		if w.Code != step.status || !strings.Contains(w.Body.String(), step.answer) {
			t.Errorf("%s %s %s: got %d %q, want %d %q", step.method, step.path, step.body, w.Code, w.Body, step.status, step.answer)
		}
	}
}
