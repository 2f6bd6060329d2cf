// Adds to work.go the kind "cgo": C without frame pointers, called from Go.
package main

/*
#cgo CFLAGS: -O2 -fomit-frame-pointer
__attribute__((noipa)) static void c_inner(void) {
	for (int i = 0; i < 1000000; i++)
#ifdef __x86_64__
		__asm__ volatile("xor %%ebp, %%ebp" ::: "rbp");
#else
		__asm__ volatile("");
#endif
}

__attribute__((noipa)) static void c_outer(void) {
	c_inner();
	__asm__ volatile("");
}
*/
import "C"

func init() {
	kinds["cgo"] = func() { C.c_outer() }
}
