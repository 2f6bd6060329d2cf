// Holds 384 MiB from the first line of its input to the last, and answers each line.
package main

import (
	"bufio"
	"fmt"
	"os"
)

var cache [][]byte

//go:noinline
func fillCache() {
	for len(cache) < 6144 {
		entry := make([]byte, 64<<10)
		for i := 0; i < len(entry); i += 1024 {
			entry[i] = 1
		}
		cache = append(cache, entry)
	}
}

func main() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println() {
		fillCache()
	}
}
