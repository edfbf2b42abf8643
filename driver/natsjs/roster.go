package natsjs

import (
	"slices"
	"time"
)

// A roster says who reads an ordered queue, and who owns which partition. All its times are the
// server's, so the members' clocks do not matter.
type roster struct {
	Members []membership `json:"seats"` // oldest first
}

// A membership is one consumer's entry in a roster. The stored form calls it a seat.
type membership struct {
	ID    string        `json:"id"`
	Lease time.Duration `json:"lease"`
	// Renewed is zero for the writer of the roster, who cannot know when the server will store it.
	Renewed    time.Time `json:"renewed,omitzero"`
	Partitions []int     `json:"partitions"`
}

// age brings a roster up to the time at which it was stored, and removes those whose lease was over.
func (r *roster) age(stored time.Time) {
	for i := range r.Members {
		if r.Members[i].Renewed.IsZero() {
			r.Members[i].Renewed = stored
		}
	}
	r.expire(stored)
}

func (r *roster) expire(now time.Time) {
	r.Members = slices.DeleteFunc(r.Members, func(s membership) bool { return now.Sub(s.Renewed) > s.Lease })
}

func (r *roster) index(id string) int {
	return slices.IndexFunc(r.Members, func(s membership) bool { return s.ID == id })
}

// quota returns a membership's share of the partitions. The oldest get the odd ones, so that a newcomer
// moves no more than it must.
func (r *roster) quota(index, partitions int) int {
	quota := partitions / len(r.Members)
	if index < partitions%len(r.Members) {
		quota++
	}
	return quota
}

// claim gives a membership the partitions that nobody has, up to its quota.
func (r *roster) claim(index, partitions int) {
	mine := &r.Members[index].Partitions
	for number := 0; number < partitions && len(*mine) < r.quota(index, partitions); number++ {
		if !slices.ContainsFunc(r.Members, func(s membership) bool { return slices.Contains(s.Partitions, number) }) {
			*mine = append(*mine, number)
		}
	}
}

// shape returns what the other members have to hear of at once when it changes.
func (r *roster) shape() (shape [2]int) {
	for _, s := range r.Members {
		shape[0], shape[1] = shape[0]+1, shape[1]+len(s.Partitions)
	}
	return shape
}

// put replaces the membership with the same id, or adds it. A membership with no lease is removed instead.
func (r *roster) put(s membership) {
	switch index := r.index(s.ID); {
	case index >= 0 && s.Lease == 0:
		r.Members = slices.Delete(r.Members, index, index+1)
	case index >= 0:
		r.Members[index] = s
	case s.Lease != 0:
		r.Members = append(r.Members, s)
	}
}

// contested returns those of a membership's partitions that another membership has too.
func (r *roster) contested(mine membership) (numbers []int) {
	for _, other := range r.Members {
		for _, number := range other.Partitions {
			if other.ID != mine.ID && slices.Contains(mine.Partitions, number) {
				numbers = append(numbers, number)
			}
		}
	}
	return numbers
}
