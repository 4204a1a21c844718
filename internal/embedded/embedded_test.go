package embedded

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTTLRunsOutInRealTime(t *testing.T) {
	for _, others := range []int{0, 30_000} {
		t.Run(fmt.Sprintf("beside %d keys", others), func(t *testing.T) {
			s, err := Start()
			if err != nil {
				t.Fatal(err)
			}
			defer s.Close()
			set := func(key string, ttl time.Duration) {
				if err := s.redis.Set(key, "v"); err != nil {
					t.Fatal(err)
				}
				s.redis.SetTTL(key, ttl)
			}
			for i := range others {
				set(strconv.Itoa(i), time.Hour)
			}

			const ttl = 500 * time.Millisecond
			start := time.Now()
			set("brief", ttl)
			for s.redis.Exists("brief") {
				if time.Since(start) > 10*time.Second {
					t.Fatal("the key never expired")
				}
				time.Sleep(5 * time.Millisecond)
			}
			if lived := time.Since(start); others == 0 && lived < ttl/2 {
				t.Errorf("the key lived %v, want about %v", lived, ttl)
			}
			if left := len(s.redis.Keys()); left != others {
				t.Errorf("%d keys are left, want %d", left, others)
			}
		})
	}
}

func TestCloseTwice(t *testing.T) {
	s, err := Start()
	if err != nil {
		t.Fatal(err)
	}
	s.Close()
	s.Close()
	if s.Addr() == "" {
		t.Error("Addr is empty after Close")
	}
}
