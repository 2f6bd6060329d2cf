// Two functions that are too large to be inlined without a profile. Only one is hot.
package main

var sink uint64

func hot(x uint64) uint64 {
	x = x*3 + x>>1 ^ x>>2 + x>>3 ^ x>>4 + x>>5 ^ x>>6 + x>>7 ^ x>>8 + x>>9 ^ x>>10 + x>>11 ^ x>>12
	x = x*5 + x>>1 ^ x>>2 + x>>3 ^ x>>4 + x>>5 ^ x>>6 + x>>7 ^ x>>8 + x>>9 ^ x>>10 + x>>11 ^ x>>12
	return x + 1
}

func cold(x uint64) uint64 {
	x = x*7 + x>>1 ^ x>>2 + x>>3 ^ x>>4 + x>>5 ^ x>>6 + x>>7 ^ x>>8 + x>>9 ^ x>>10 + x>>11 ^ x>>12
	x = x*9 + x>>1 ^ x>>2 + x>>3 ^ x>>4 + x>>5 ^ x>>6 + x>>7 ^ x>>8 + x>>9 ^ x>>10 + x>>11 ^ x>>12
	return x + 1
}

func main() {
	sink = cold(sink)
	for i := 0; i < 40000000; i++ {
		sink = hot(sink)
	}
}
