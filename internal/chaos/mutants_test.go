//go:build linux

package chaos

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var mutants = flag.Bool("mutants", false, "run TestMutants, which rebuilds the library for each")

// TestMutants shows that the checker can fail: it runs the tests on a library
// built without one of its guards.
func TestMutants(t *testing.T) {
	for name, m := range map[string]struct{ file, guard, without string }{
		"the fence": {"l2/lease.lua", "if state ~= LEASED and state ~= AWAITED or string.sub(stored, 4, 11) ~= expected then", "if false then"},
		"the stamp": {"l1/table.go", " || !t.unchanged(e.name, s) {", " {"},
		"resending": {"invalidate/poll.go", "s.postpone(s.journal.targets())", ""},
		"the trust": {"invalidate/stream.go", "return int64(now) < s.trustedUntil.Load()", "return s.View().Epoch != 0"},
	} {
		t.Run(name, func(t *testing.T) {
			original, err := filepath.Abs(filepath.Join("../..", m.file))
			if err != nil {
				t.Fatal(err)
			}
			source, err := os.ReadFile(original)
			if err != nil || strings.Count(string(source), m.guard) != 1 {
				t.Fatalf("the guard is not in %s: %v", m.file, err)
			}
			if !*mutants {
				t.Skip("needs -mutants")
			}

			mutant, overlay := filepath.Join(t.TempDir(), "mutant"), filepath.Join(t.TempDir(), "overlay.json")
			replacement, _ := json.Marshal(map[string]any{"Replace": map[string]string{original: mutant}}) // only strings
			for path, content := range map[string]string{mutant: strings.Replace(string(source), m.guard, m.without, 1), overlay: string(replacement)} {
				if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			output, _ := exec.Command("go", "test", "-overlay", overlay, "-failfast", "-run", "TestFaults", ".", "-duration", "3m").CombinedOutput()
			_, violation, found := strings.Cut(string(output), "promise 2 is broken")
			if !found {
				t.Fatalf("the checker missed it:\n%s", output)
			}
			t.Log("caught" + strings.SplitN(violation, "\n", 2)[0])
		})
	}
}
