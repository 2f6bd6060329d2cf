// Work spends its time in functions that are inlined, generic or closures. It is built as a program, as a plugin for
// host.go, and as a library for host.c.
package main

import "C"

import "syscall"

var sink int

func innermost(n int) (sum int) { // line of innermost
	for i := 0; i < n; i++ { sum += i * i } // line of loop
	return
}

func middle(n int) int { // line of middle
	return innermost(n) + 1 // line of middle's call
}

//go:noinline
func inlining() { // line of inlining
	sink += middle(300000 + sink&1) // line of inlining's call
}

//go:noinline
func generic[T int32 | float64](value T) {
	for i := 0; i < 100000; i++ {
		value = value*3 + 1
	}
	sink += int(value)
}

var closures []func()

//go:noinline
func enclosing() {
	closures = []func(){func() { generic[int32](1) }, func() { generic[float64](1) }}
}

func milliseconds() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return (usage.Utime.Nano() + usage.Stime.Nano()) / 1e6
}

//export Work
//go:noinline
func Work() {
	enclosing()
	for end := milliseconds() + 300; milliseconds() < end; {
		inlining()
		for _, closure := range closures {
			closure()
		}
	}
}

func main() { Work() }
