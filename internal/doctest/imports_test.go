package doctest

import (
	"slices"
	"strings"
	"testing"
)

// coreModules are all that package tiered may bring into a program. Listing what
// is allowed also catches a driver or a metrics client that nobody thought of.
var coreModules = []string{
	module,
	"github.com/bits-and-blooms/bitset",
	"github.com/bits-and-blooms/bloom/v3",
	"github.com/cespare/xxhash/v2",
	"github.com/dgraph-io/ristretto/v2",
	"github.com/dustin/go-humanize",
	"github.com/klauspost/compress",
	"github.com/puzpuzpuz/xsync/v4",
	"github.com/redis/go-redis/v9",
	"github.com/sony/gobreaker/v2",
	"github.com/vmihailenco/msgpack/v5",
	"github.com/vmihailenco/tagparser/v2",
	"go.uber.org/atomic",
	"golang.org/x/sync",
	"golang.org/x/sys",
	"golang.org/x/time",
}

func TestTieredLinksNoDriverMetricsClientOrTestServer(t *testing.T) {
	for path, from := range goList(t, "Module", "-deps", module+"/tiered") {
		from, _, _ = strings.Cut(from, " ") // its version follows
		standard := from == "<nil>"
		if path == "database/sql" || path == "testing" || !standard && !slices.Contains(coreModules, from) {
			t.Errorf("a program that imports only tiered links %s", path)
		}
	}
}
