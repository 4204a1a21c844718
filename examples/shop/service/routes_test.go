package service

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestRoutes(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		routes := s.replica().Routes()
		var last Order // ORDER in a path stands for its id
		for _, step := range []struct {
			method, path, body string
			status             int
			answer             string
		}{
			{"GET", "/products/2", "", 200, `{"id":2,"name":"Product 2","cents":500,"stock":100}`},
			{"PUT", "/products/2/price", "750", 204, ""},
			{"GET", "/products/2", "", 200, `"cents":750`},
			{"GET", "/products/3", "", 404, "no such product"},
			{"PUT", "/products/3/price", "750", 404, "no such product"},
			{"GET", "/products/two", "", 400, "whole number"},
			{"PUT", "/products/2/price", "7.50", 400, "whole number"},
			{"PUT", "/products/2/price", "7 50", 400, "whole number"},
			{"PUT", "/products/2/price", "-1", 400, "positive"},
			{"DELETE", "/products/2", "", 405, "Not Allowed"},

			{"POST", "/orders", `{"product":2,"buyer":"ada","quantity":3}`, 201, `"cents":750,"status":"unpaid"`},
			{"GET", "/products/2", "", 200, `"stock":97`},
			{"POST", "/orders/ORDER/cancel", "", 200, `"cancelled"`},
			{"POST", "/orders/ORDER/pay", "", 409, "settled as cancelled"},
			{"GET", "/products/2", "", 200, `"stock":100`},
			{"POST", "/orders", `{"product":2,"buyer":"ada","quantity":101}`, 409, "not enough stock"},
			{"POST", "/orders", `{"product":2,"buyer":"ada","quantity":-1}`, 400, "at least 1"},
			{"POST", "/orders", `{"product":3,"buyer":"ada"}`, 404, "no such product"},
			{"POST", "/orders", `{"buyer":"ada"}`, 400, "product is required"},
			{"POST", "/orders", `{"product":2}`, 400, "buyer must be"},
			{"POST", "/orders", `{"product":2,"buyer":"a\u0000"}`, 400, "printable"},
			{"POST", "/orders", `{"product":2,"buyer":"ada","qty":2}`, 400, "must be like"},
			{"POST", "/orders", "", 400, "must be like"},
			{"POST", "/orders", strings.Repeat(" ", maxBody+1), 413, "at most 1024 bytes"},
			{"GET", "/orders/none", "", 404, "no such order"},

			{"GET", "/sales/1", "", 404, "no such sale"},
			{"POST", "/sales/1/orders", `{"buyer":"ada"}`, 404, "no such sale"},
			{"POST", "/sales", `{"product":2,"units":101,"cents":300}`, 409, "not enough stock"},
			{"POST", "/sales", `{"product":3,"units":1,"cents":300}`, 404, "no such product"},
			{"POST", "/sales", `{"product":2,"cents":300}`, 400, "at least 1"},
			{"POST", "/sales", `{"product":2,"units":1,"cents":300}`, 201, `"id":1`},
			{"GET", "/products/2", "", 200, `"stock":99`},
			{"GET", "/sales/1", "", 200, `"left":1`},
			{"POST", "/sales/1/orders", `{"buyer":"ada"}`, 202, `"cents":300,"status":"queued"`},
			{"POST", "/sales/1/orders", `{"buyer":"bob"}`, 409, "not enough stock"},
			{"POST", "/orders/ORDER/pay", "", 200, `"paid"`},
			{"GET", "/orders/ORDER", "", 200, `"paid"`},
			{"POST", "/sales/1/reconcile", "", 200, `"adjusted":0`},
		} {
			w := request(routes, step.method, strings.Replace(step.path, "ORDER", last.ID, 1), step.body)
			if w.Code != step.status || !strings.Contains(w.Body.String(), step.answer) {
				t.Errorf("%s %s %.60s: got %d %q, want %d %q", step.method, step.path, step.body, w.Code, w.Body, step.status, step.answer)
			}
			if w.Code < 300 && strings.HasSuffix(step.path, "/orders") {
				must(t, json.Unmarshal(w.Body.Bytes(), &last))
			}
		}
	})
}
