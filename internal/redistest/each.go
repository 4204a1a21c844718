package redistest

import (
	"testing"

	"github.com/tiercache/tiercache/internal/embedded"
)

// Each runs test as the subtests "miniredis" and "redis", each with the
// address of a fresh server of that kind.
func Each(t *testing.T, test func(t *testing.T, addr string)) {
	t.Helper()
	t.Run("miniredis", func(t *testing.T) {
		s, err := embedded.Start()
		must(t, "start miniredis", err)
		t.Cleanup(s.Close)
		test(t, s.Addr())
	})
	t.Run("redis", func(t *testing.T) {
		test(t, Start(t).Addr())
	})
}
