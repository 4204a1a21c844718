package page_test

import (
	"context"
	"flag"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/tiercache/tiercache/observe/page"
	"github.com/tiercache/tiercache/tiered"
	"github.com/tiercache/tiercache/tieredtest"
)

func ExampleNew() {
	var client *tiered.Client // from tiered.NewClient

	http.Handle("/debug/tiercache", page.New(context.Background(), client))
}

var screenshot = flag.String("screenshot", "", "have TestInChromium save a picture in this `file`")

const markup = `"><img src=x onerror=alert(1)><b id=injected>`

// serve returns the address of a look-up, on a page whose cache has had traffic.
func serve(t *testing.T) string {
	client := tieredtest.NewClient(t)
	cache, err := tiered.New(client, tiered.Config[string, string]{
		Name: "product <i>", TTL: time.Hour,
		Load: func(context.Context, string) (string, error) { return "private value", nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(page.New(t.Context(), client))
	t.Cleanup(server.Close)
	for range 3000 {
		for _, key := range []string{markup, markup, "line\nbreak\xff", "42"} {
			if _, err := cache.Get(t.Context(), key); err != nil {
				t.Fatal(err)
			}
		}
	}
	return server.URL + "/?" + url.Values{"cache": {cache.Name()}, "key": {markup}}.Encode()
}

func TestReadOnly(t *testing.T) {
	response, err := http.Post(serve(t), "text/plain", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusMethodNotAllowed {
		t.Fatalf("a POST got %s", response.Status)
	}
}

func TestInChromium(t *testing.T) {
	program, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("TIERCACHE_REQUIRE_SERVERS") == "1" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("chromium is not installed")
	}
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + t.TempDir(), "--window-size=1150,750", "--dump-dom",
	}
	if os.Geteuid() == 0 { // it will not start otherwise
		args = append(args, "--no-sandbox")
	}
	if *screenshot != "" {
		args = append(args, "--screenshot="+*screenshot)
	}
	output, err := exec.CommandContext(t.Context(), program, append(args, serve(t))...).Output()
	if err != nil {
		t.Fatal(err)
	}

	dom := string(output)
	for _, want := range []string{
		"Redis answers", "<h2>product &lt;i&gt;</h2>", `<rect class="memory"`, "both tiers have the same load",
		"&lt;b id=injected&gt;", `"line\nbreak\xff"`,
	} {
		if !strings.Contains(dom, want) {
			t.Errorf("the page lacks %s", want)
		}
	}
	for _, unwanted := range []string{"private value", `<b id="injected"`, `<img src="`, "<script", "<link"} {
		if strings.Contains(dom, unwanted) {
			t.Errorf("the page has %s", unwanted)
		}
	}
}
