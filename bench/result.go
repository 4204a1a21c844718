package main

import "slices"

// A sample is what one turn measured.
type sample struct {
	rate          float64 // operations a second
	allocs, bytes float64 // for each operation, background work included
}

// A score is one contender's samples, in the order of the rounds.
type score struct {
	name string
	traits
	samples []sample
}

// median takes the median of each figure separately.
func (s *score) median() sample {
	var rates, allocs, bytes []float64
	for _, x := range s.samples {
		rates, allocs, bytes = append(rates, x.rate), append(allocs, x.allocs), append(bytes, x.bytes)
	}
	return sample{median(rates), median(allocs), median(bytes)}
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
