package lockmgr

// maxSpares bounds how many of one kind are kept.
const maxSpares = 4096

// spares are things that nothing points to any more, kept to be used again while
// they are still in the processor's cache.
type spares[T any] []*T

func (s *spares[T]) take() *T {
	if len(*s) == 0 {
		return new(T)
	}
	return popLast((*[]*T)(s))
}

func (s *spares[T]) give(item *T) {
	if len(*s) < maxSpares {
		*s = append(*s, item)
	}
}
