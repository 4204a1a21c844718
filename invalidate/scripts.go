package invalidate

import (
	_ "embed"
	"math/rand/v2"

	"github.com/tiercache/tiercache/l2"
)

var (
	//go:embed meta.lua
	metaSource string
	//go:embed publish.lua
	publishSource string
	//go:embed poll.lua
	pollSource string
	//go:embed intent.lua
	intentSource string

	publishScript = l2.NewScript(metaSource + publishSource)
	pollScript    = l2.NewScript(metaSource + pollSource)
	intentScript  = l2.NewScript(metaSource + intentSource)
)

// spareEpoch returns a random epoch that a Lua number holds exactly. Zero is none.
func spareEpoch() uint64 { return 1 + rand.Uint64N(1<<53-1) }

// term counts the jumps that the counter made after failovers.
func term(seq uint64) uint64 { return seq >> 32 }
