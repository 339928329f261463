// Prints its address, serves until SIGTERM, and then prints how many digests it gave.
package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log"
	"net"
	"net/http"
	"os/signal"
	"sync/atomic"
	"syscall"
)

func main() {
	var served atomic.Int64
	http.HandleFunc("/digest", func(answer http.ResponseWriter, request *http.Request) {
		served.Add(1)
		fmt.Fprintf(answer, "%x", sha256.Sum256([]byte(request.FormValue("of"))))
	})
	http.Handle("/files/", http.StripPrefix("/files", http.FileServer(http.Dir("."))))

	ending, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(listener.Addr())

	var server http.Server
	go server.Serve(listener)
	<-ending.Done()
	if err := server.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(served.Load())
}
