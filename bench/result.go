package main

import "slices"

// A sample is what one turn measured.
type sample struct {
	rate          float64 // operations a second
	allocs, bytes float64 // for each operation, background work included
	commands      float64 // that Redis ran for each, those within scripts included
	redisCPU      float64 // microseconds for each
}

// A score is one contender's samples, in the order of the rounds.
type score struct {
	name string
	traits
	samples []sample
}

// median takes the median of each figure separately.
func (s *score) median() sample {
	of := func(figure func(sample) float64) float64 {
		xs := make([]float64, len(s.samples))
		for i, x := range s.samples {
			xs[i] = figure(x)
		}
		return median(xs)
	}
	return sample{
		rate:     of(func(x sample) float64 { return x.rate }),
		allocs:   of(func(x sample) float64 { return x.allocs }),
		bytes:    of(func(x sample) float64 { return x.bytes }),
		commands: of(func(x sample) float64 { return x.commands }),
		redisCPU: of(func(x sample) float64 { return x.redisCPU }),
	}
}

// A ratio compares two contenders' rates within each round.
type ratio struct {
	median, low, high float64
}

func (s *score) over(peer *score) ratio {
	ratios := make([]float64, len(s.samples))
	for round := range ratios {
		ratios[round] = s.samples[round].rate / peer.samples[round].rate
	}
	return ratio{median(ratios), slices.Min(ratios), slices.Max(ratios)}
}

// A result is the outcome of a match.
type result struct {
	*workload
	scores []score
}

// subject returns tiercache's score, or nil if it did not run.
func (r *result) subject() *score {
	if i := slices.IndexFunc(r.scores, func(s score) bool { return s.name == subjectName }); i >= 0 {
		return &r.scores[i]
	}
	return nil
}

// rival returns the peer, with or without Redis, against which tiercache's
// ratio is lowest. It returns nil if there is no such ratio.
func (r *result) rival(redis bool) *score {
	subject := r.subject()
	if subject == nil {
		return nil
	}
	var best *score
	for i := range r.scores {
		peer := &r.scores[i]
		if peer != subject && peer.redis == redis && (best == nil || subject.over(peer).median < subject.over(best).median) {
			best = peer
		}
	}
	return best
}

func median(xs []float64) float64 {
	xs = slices.Sorted(slices.Values(xs))
	return (xs[(len(xs)-1)/2] + xs[len(xs)/2]) / 2
}
