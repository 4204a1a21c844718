package main

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
)

// A document is a value of any chosen size.
type document struct {
	ID   int64
	Text string
}

// documents describes values with size bytes of text, at most a megabyte.
func documents(size int) model[document] {
	return model[document]{
		build: func(id int) document {
			text := prose()
			return document{int64(id), text[id*size%(len(text)-size):][:size]}
		},
		valid: func(d *document, id int) bool { return d.ID == int64(id) && len(d.Text) == size },
		equal: func(a, b document) bool { return a == b },
	}
}

// prose is partly compressible, as real text is: its words follow Zipf's law,
// and here and there is a number that never recurs.
var prose = sync.OnceValue(func() string {
	const letters = "eeeeetttaaaoooiiinnnssshhrrddllcumwfgypbvk"
	rng := rand.New(rand.NewPCG(1, 1))
	words := make([]string, 5_000)
	for i := range words {
		word := make([]byte, 2+rng.IntN(8))
		for j := range word {
			word[j] = letters[rng.IntN(len(letters))]
		}
		words[i] = string(word)
	}

	var text strings.Builder
	ranks := rand.NewZipf(rng, 1.1, 2, uint64(len(words)-1))
	for text.Len() < 4<<20 {
		text.WriteString(words[ranks.Uint64()] + " ")
		if rng.IntN(20) == 0 {
			text.WriteString(strconv.Itoa(rng.IntN(1e6)) + ". ")
		}
	}
	return text.String()
})
