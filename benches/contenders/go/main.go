// The workloads in Go. This file is Go's copy of the harness, whose lib.rs gives the protocol.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const nobody = 65534

var (
	// The runner passes every one of these.
	params         = map[string]int{}
	offenderMillis atomic.Int64
)

func main() {
	if len(os.Args) == 2 && os.Args[1] == "--list" {
		for name := range workloads {
			fmt.Println(name)
		}
		return
	}
	if len(os.Args) < 2 || workloads[os.Args[1]] == nil {
		log.Fatal("usage: --list | NAME procs=N size=N millis=N steps=N")
	}
	for _, arg := range os.Args[2:] {
		key, value, _ := strings.Cut(arg, "=")
		params[key] = must(strconv.Atoi(value))
	}
	if os.Geteuid() == 0 {
		check(syscall.Setgroups(nil))
		check(syscall.Setgid(nobody))
		check(syscall.Setuid(nobody))
	}
	runtime.GOMAXPROCS(params["procs"])
	workloads[os.Args[1]](params["size"])
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func millis(count int) time.Duration {
	return time.Duration(count) * time.Millisecond
}

func report(figure float64) {
	fmt.Println("figures", figure)
}

// nanosPer runs lap once to warm up, then for the sample's duration.
func nanosPer(operations int, lap func()) {
	lap()
	started, laps := time.Now(), 0
	for laps == 0 || time.Since(started) < millis(params["millis"]) {
		lap()
		laps++
	}
	report(float64(time.Since(started)) / float64(laps*operations))
}

func serve(port int) {
	started := time.Now()
	fmt.Println("listening", port)
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		var usage syscall.Rusage
		check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		user := usage.Utime.Nano()
		fmt.Println("usage", time.Since(started).Nanoseconds(), user+usage.Stime.Nano(), user, offenderMillis.Load())
	}
}

//go:noinline
func draw(steps int) uint64 {
	state := uint64(0x9e3779b97f4a7c15)
	for range steps {
		state ^= state << 13
		state ^= state >> 7
		state ^= state << 17
	}
	return state
}

func compute(count int) {
	for range count {
		draw(params["steps"])
		offenderMillis.Add(1)
	}
}

// block holds its thread in a system call, as a file read or a C library would.
// time.Sleep would only park the goroutine.
func block(count int) {
	left := syscall.NsecToTimespec(int64(millis(count)))
	for syscall.Nanosleep(&left, &left) == syscall.EINTR {
	}
	offenderMillis.Add(int64(count))
}
