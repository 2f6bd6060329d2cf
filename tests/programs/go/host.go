// host PLUGIN: calls its function Work.
package main

import (
	"os"
	"plugin"
)

func main() {
	loaded, err := plugin.Open(os.Args[1])
	if err != nil {
		panic(err)
	}
	work, _ := loaded.Lookup("Work")
	work.(func())()
}
