// Goroutines, maps, sorting and garbage collection.
package main

import (
	"fmt"
	"sort"
	"strconv"
)

func count(seed int, results chan<- int) {
	total := 0
	for round := 0; round < 12; round++ {
		counts := map[string]int{}
		for i := 0; i < 100000; i++ {
			seed = (seed*1103515245 + 12345) % (1 << 31)
			counts[strconv.Itoa(seed%50021)]++
		}
		words := make([]string, 0, len(counts))
		for word := range counts {
			words = append(words, word)
		}
		sort.Strings(words)
		total += counts[words[len(words)/2]]
	}
	results <- total
}

func main() {
	results := make(chan int)
	for seed := 0; seed < 8; seed++ {
		go count(seed, results)
	}
	total := 0
	for i := 0; i < 8; i++ {
		total += <-results
	}
	fmt.Println(total)
}
