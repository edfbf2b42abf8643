package routecache

import "math/bits"

// hash mixes text into its high bits. It is several times cheaper than maphash, and may be, since
// a collision only costs a miss in a cache.
func hash(text string) uint64 {
	const prime = 0x9e3779b97f4a7c15
	h := uint64(len(text))
	if len(text) < 8 {
		for i := range len(text) {
			h = h<<8 | uint64(text[i])
		}
	} else {
		for i := 0; i < len(text)-8; i += 8 {
			h = bits.RotateLeft64((h^word(text[i:i+8]))*prime, 29)
		}
		h ^= word(text[len(text)-8:])
	}
	return (h ^ h>>32) * prime
}

// word returns the first eight bytes of s, in what compiles to one load.
func word(s string) uint64 {
	_ = s[7]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}
