// Package page serves a read-only page about a tiered.Client: its health, its
// caches' hit shares over time, their hottest keys, and a look-up of one key.
//
// The page needs no outside assets and shows no cached values. It does show
// keys, so mount it where you would mount pprof.
package page

import (
	"bytes"
	"context"
	_ "embed"
	"html/template"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tiercache/tiercache/tiered"
)

//go:embed page.html
var source string

var layout = template.Must(template.New("page").Funcs(template.FuncMap{
	"text":     text,
	"duration": duration,
	"count":    func(n uint64) string { return humanize.Comma(int64(n)) },
	"rate":     func(r float64) string { return humanize.CommafWithDigits(r, 0) },
	"bytes":    func(n int64) string { return humanize.IBytes(uint64(n)) },
}).Parse(source))

type handler struct {
	client  *tiered.Client
	history history
}

// New returns the page, to mount at any path. It samples the client's counts for
// its charts until ctx ends.
func New(ctx context.Context, client *tiered.Client) http.Handler {
	h := &handler{client: client}
	h.history.record(client)
	go func() {
		for ticks := time.Tick(interval); ; {
			select {
			case <-ticks:
				h.history.record(client)
			case <-ctx.Done():
				return
			}
		}
	}()
	return h
}

type view struct {
	tiered.ClientStats
	Caches []cacheView
	Cache  string // chosen in the form
	Key    string
	Found  *tiered.Inspection
	Error  error
}

type cacheView struct {
	Name string
	tiered.Stats
	Shares []share
	Bars   []bar
	Hot    []tiered.HotKey
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "this page is read-only", http.StatusMethodNotAllowed)
		return
	}
	query := r.URL.Query()
	v := view{ClientStats: h.client.Stats(), Cache: query.Get("cache"), Key: query.Get("key")}
	for _, cache := range h.client.Caches() {
		stats, hot := cache.Stats(), cache.HotKeys()
		v.Caches = append(v.Caches, cacheView{cache.Name(), stats, shares(countsOf(stats)), h.history.bars(cache.Name(), stats), hot[:min(len(hot), 10)]})
		if cache.Name() == v.Cache {
			found, err := cache.InspectText(r.Context(), v.Key)
			if v.Error = err; found.RedisKey != "" {
				v.Found = &found
			}
		}
	}

	var body bytes.Buffer
	if err := layout.Execute(&body, v); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = w.Write(body.Bytes()) // the browser has left
}

// text quotes a key that is empty or has characters that would not show.
func text(key string) string {
	if quoted := strconv.Quote(key); key == "" || quoted[1:len(quoted)-1] != key || strings.TrimSpace(key) != key {
		return quoted
	}
	return key
}

func duration(d time.Duration) string {
	switch {
	case d == tiered.Forever:
		return "never"
	case d.Abs() >= time.Minute:
		return d.Round(time.Second).String()
	case d.Abs() >= 10*time.Millisecond:
		return d.Round(time.Millisecond).String()
	}
	return d.Round(10 * time.Microsecond).String()
}
