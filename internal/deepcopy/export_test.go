package deepcopy

// Copy returns a copy of v and its size.
func Copy[T any](p *Plan, v T) (_ T, size int, err error) {
	size, err = Replace(p, &v)
	return v, size, err
}
