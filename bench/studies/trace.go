package studies

import (
	"bufio"
	"compress/gzip"
	"math/rand/v2"
	"os"
)

// readTrace returns the keys of a gzipped file that has one on each line.
func readTrace(path string) (keys []string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(text)
	for lines.Scan() {
		keys = append(keys, lines.Text())
	}
	return keys, lines.Err()
}

func distinct(keys []string) int {
	seen := make(map[string]struct{})
	for _, key := range keys {
		seen[key] = struct{}{}
	}
	return len(seen)
}

// zipfIDs returns n skewed draws from the ids below limit, the same on every run.
func zipfIDs(n, limit int) []int {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.01, 1, uint64(limit-1))
	ids := make([]int, n)
	for i := range ids {
		ids[i] = int(zipf.Uint64())
	}
	return ids
}
