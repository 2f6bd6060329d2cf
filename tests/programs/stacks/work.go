// work KIND [forever]: main.main → main.outer → work of that kind, for a stretch of CPU time or until it is killed.
package main

import (
	"os"
	"runtime"
	"syscall"
	"time"
)

var sink int

// The linker can set another, with -X.
var cpuTime = "400ms"
var budget, _ = time.ParseDuration(cpuTime)

func busy() bool {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano()+usage.Stime.Nano()) < budget
}

//go:noinline
func leaf() {
	for i := 0; i < 1000000; i++ { // line of leaf
		sink += i
	}
}

//go:noinline
func descend(depth int) {
	var pad [100]int
	if pad[depth%100] = depth; depth > 0 {
		descend(depth - 1)
		sink += pad[sink&63]
		return
	}
	for busy() || os.Args[len(os.Args)-1] == "forever" {
		leaf()
	}
}

// The runtime walks the stack for this on the system stack.
//
//go:noinline
func onSystemStack() {
	var callers [16]uintptr
	for i := 0; i < 1000; i++ {
		sink += runtime.Callers(0, callers[:])
	}
}

//go:noinline
func inVdso() {
	for i := 0; i < 10000; i++ {
		sink += time.Now().Nanosecond()
	}
}

var kinds = map[string]func(){"leaf": leaf, "deep": func() { descend(300) }, "system": onSystemStack, "vdso": inVdso}

//go:noinline
func outer(work func()) {
	for busy() || os.Args[len(os.Args)-1] == "forever" {
		work()
	}
}

func main() {
	if os.Args[1] == "goroutine" {
		done := make(chan bool)
		go func() { outer(leaf); done <- true }()
		<-done
		return
	}
	outer(kinds[os.Args[1]])
}
