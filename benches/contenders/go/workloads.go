// Go's versions of the workloads of the same names in benches/workloads.
package main

import (
	"context"
	"encoding/binary"
	"io"
	"log"
	"net"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	pause   = 5 * time.Millisecond
	healthy = time.Second
)

var workloads = map[string]func(size int){
	"spawn/fan-out":        fanOut,
	"spawn/chain":          chain,
	"spawn/tree":           tree,
	"spawn/yield":          yield,
	"blocking/sleep-100ms": func(size int) { timeBatch(size, func() { block(100) }) },
	"blocking/cpu-batch":   cpuBatch,
	"net/echo":             smallEcho,
	"net/churn":            smallEcho,
	"net/paced":            smallEcho,
	"net/bulk":             func(int) { echo(64 << 10) },
	"net/udp":              udpEcho,
	"scale/connections":    smallEcho,
	"hyper/healthy":        func(int) { serveHTTP(false) },
	"hyper/blocking":       func(int) { serveHTTP(true) },
	"overload/sweep":       computeServer,
	"tail/nothing":         smallEcho,
	"tail/block-40ms":      beside(func() { block(40) }),
	"tail/block-3ms":       beside(func() { block(3) }),
	"tail/new-tasks-20ms":  beside(func() { spawnAndJoin(1, func() { block(20) }) }),
	"tail/compute-one":     beside(func() { compute(200) }),
	"tail/compute-few":     beside(func() { compute(200) }),
	"tail/compute-many":    beside(func() { compute(200) }),
	"tail/first-stall":     firstStall,
	"tail/timeline":        oneBadSecond,
}

func spawnAndJoin(count int, task func()) {
	var group sync.WaitGroup
	group.Add(count)
	body := func() {
		task()
		group.Done()
	}
	for range count {
		go body()
	}
	group.Wait()
}

func fanOut(size int) {
	nanosPer(size, func() { spawnAndJoin(size, func() {}) })
}

func link(left int, end chan<- struct{}) {
	if left == 1 {
		end <- struct{}{}
	} else {
		go link(left-1, end)
	}
}

func chain(size int) {
	end := make(chan struct{})
	nanosPer(size, func() {
		go link(size, end)
		<-end
	})
}

// grow runs a tree of each size and returns how many goroutines that took.
func grow(left, right int) int {
	var children struct {
		sync.WaitGroup
		counts [2]int
	}
	for index, tasks := range [2]int{left, right} {
		if tasks > 0 {
			children.Add(1)
			go func() {
				children.counts[index] = 1
				if tasks > 1 {
					children.counts[index] += grow(tasks/2, (tasks-1)/2)
				}
				children.Done()
			}()
		}
	}
	children.Wait()
	return children.counts[0] + children.counts[1]
}

func tree(size int) {
	nanosPer(size, func() {
		if grow(size, 0) != size {
			log.Fatal("the tree lost a task")
		}
	})
}

func yield(size int) {
	yields := max(50_000/size, 100)
	nanosPer(size*yields, func() {
		spawnAndJoin(size, func() {
			for range yields {
				runtime.Gosched()
			}
		})
	})
}

func timeBatch(count int, job func()) {
	started := time.Now()
	spawnAndJoin(count, job)
	report(time.Since(started).Seconds() * 1e3)
}

func cpuBatch(micros int) {
	steps := params["steps"] * micros / 1000
	timeBatch(params["procs"]*((params["millis"]*1000+micros-1)/micros), func() { draw(steps) })
}

func listen() (net.Listener, int) {
	// The Rust servers use no keep-alive probes, so Go should not pay for setting them up.
	config := net.ListenConfig{KeepAlive: -1}
	listener := must(config.Listen(context.Background(), "tcp4", "127.0.0.1:0"))
	return listener, listener.Addr().(*net.TCPAddr).Port
}

func smallEcho(int) {
	echo(1024)
}

func echo(bufferBytes int) {
	listener, port := listen()
	go func() {
		for {
			go echoConnection(must(listener.Accept()), bufferBytes)
		}
	}()
	serve(port)
}

func echoConnection(connection net.Conn, bufferBytes int) {
	defer connection.Close()
	buffer := make([]byte, bufferBytes)
	for {
		length, err := connection.Read(buffer)
		if err == nil {
			_, err = connection.Write(buffer[:length])
		}
		if err != nil {
			return
		}
	}
}

func computeServer(int) {
	listener, port := listen()
	go func() {
		for {
			go computeConnection(must(listener.Accept()))
		}
	}()
	serve(port)
}

// computeConnection answers the requests that harness/src/request.rs describes.
func computeConnection(connection net.Conn) {
	defer connection.Close()
	request, served := make([]byte, 16), make([]byte, 1)
	for {
		if _, err := io.ReadFull(connection, request); err != nil {
			return
		}
		served[0] = 0
		if uint64(time.Now().UnixNano()) <= binary.LittleEndian.Uint64(request) {
			draw(params["steps"] * int(binary.LittleEndian.Uint64(request[8:])) / 1000)
			served[0] = 1
		}
		if _, err := connection.Write(served); err != nil {
			return
		}
	}
}

func udpEcho(int) {
	socket := must(net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	go func() {
		buffer := make([]byte, 1024)
		for {
			length, peer, err := socket.ReadFromUDPAddrPort(buffer)
			check(err)
			must(socket.WriteToUDPAddrPort(buffer[:length], peer))
		}
	}()
	serve(socket.LocalAddr().(*net.UDPAddr).Port)
}

func serveHTTP(careless bool) {
	var calls atomic.Int64
	listener, port := listen()
	go http.Serve(listener, http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		if careless && calls.Add(1)%100 == 0 {
			block(20)
		}
		io.WriteString(response, "Hello, world!")
	}))
	serve(port)
}

func withOffenders(count int, offender func()) {
	for range count {
		go offender()
	}
	smallEcho(0)
}

func beside(offence func()) func(int) {
	return func(offenders int) {
		withOffenders(offenders, func() {
			time.Sleep(millis(30))
			for {
				offence()
				time.Sleep(pause)
			}
		})
	}
}

func firstStall(int) {
	withOffenders(params["procs"], func() {
		time.Sleep(healthy + millis(10))
		block(100)
	})
}

func oneBadSecond(offenders int) {
	withOffenders(offenders, func() {
		end := time.Now().Add(healthy + time.Second)
		time.Sleep(healthy)
		for time.Now().Before(end) {
			block(40)
			time.Sleep(pause)
		}
	})
}
