// Command expand writes each script, with its includes in place, into a folder
// for luacheck to read.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/ratebudget/ratebudget/lua"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: expand DIR")
	}
	for _, name := range lua.Names() {
		if err := os.WriteFile(filepath.Join(os.Args[1], name+".lua"), []byte(lua.Source(name)), 0o600); err != nil {
			log.Fatal(err)
		}
	}
}
