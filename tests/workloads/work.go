// Mixed work that keeps Go's collector busy. Usage: work DURATION
package main

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"time"
)

func main() {
	duration, _ := time.ParseDuration(os.Args[1])
	for start := time.Now(); time.Since(start) < duration; {
		rows := map[int][]int{}
		for i := 0; i < 2000; i++ {
			rows[i] = make([]int, 50)
		}
		text, _ := json.Marshal(rows)
		json.Unmarshal(text, &rows)
		gzip.NewWriter(io.Discard).Write(text)
	}
}
