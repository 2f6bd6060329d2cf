// Calls malloc() from goroutines whose stacks grow and move. keep_c() ends with 64 MiB. The argument is as for habits.c.
package main

// #include <stdlib.h>
// static void *volatile last;
// __attribute__((noinline)) void keep_c(void) { last = malloc(32 * 1024); }
import "C"

import (
	"fmt"
	"os"
	"runtime"
	"sync"
)

func descend(depth int) {
	if depth > 0 {
		C.keep_c()
		descend(depth - 1)
	} else {
		runtime.GC()
	}
}

func pause() {
	if len(os.Args) > 1 {
		fmt.Println("ready")
		os.Stdin.Read(make([]byte, 1))
	}
}

func main() {
	var group sync.WaitGroup

	pause()
	for i := 0; i < 8; i++ {
		group.Add(1)
		go func() { descend(256); group.Done() }()
	}
	group.Wait()
	pause()
}
