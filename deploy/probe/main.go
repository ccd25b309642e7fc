// Probe exits 0 if a URL answers 200. It is the health check of the container
// image, which has no shell and no curl.
package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"
)

func main() {
	if err := probe(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "probe:", err)
		os.Exit(1) // Docker reserves every other code
	}
}

func probe(args []string) error {
	if len(args) != 1 {
		return errors.New("give one URL")
	}
	client := http.Client{
		Timeout: 2 * time.Second,
		// A server's certificate seldom names 127.0.0.1, and a probe sends no secret.
		Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
	}
	resp, err := client.Get(args[0])
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	return nil
}
