package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
)

// In a template, keyPlaceholder is replaced by a key number, and tenantPlaceholder by its last three digits.
const (
	keyPlaceholder    = "#########"
	tenantPlaceholder = "@@@"
)

func putDigits(b []byte, n int) {
	for i := len(b) - 1; i >= 0; i-- {
		b[i] = byte('0' + n%10)
		n /= 10
	}
}

// compileTemplate returns a function that fills the placeholders of template, which has decisionCount checks, with
// the next keys. It reuses one buffer.
func compileTemplate(template string, decisionCount int) func(next func() int) []byte {
	request := []byte(template)
	keys, tenants := findPlaceholders(request, keyPlaceholder), findPlaceholders(request, tenantPlaceholder)
	return func(next func() int) []byte {
		for i := range decisionCount {
			key := next()
			for _, slots := range [...][][]byte{keys, tenants} {
				slotsPerDecision := len(slots) / decisionCount
				for _, slot := range slots[i*slotsPerDecision : (i+1)*slotsPerDecision] {
					putDigits(slot, key)
				}
			}
		}
		return request
	}
}

func formatPost(path, body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: bench\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body)
}

func formatGet(path string, headers ...string) string {
	return "GET " + path + " HTTP/1.1\r\nHost: bench\r\n" + strings.Join(append(headers, ""), "\r\n") + "\r\n"
}

// httpClient sends a template over a raw connection, because net/http would use more CPU than the servers do.
// A request has decisionCount checks, and its reply contains refusalText once for each that is refused.
type httpClient struct {
	address, template string
	decisionCount     int
	refusalText       string
}

func (c httpClient) dial(ctx context.Context) (caller, error) {
	conn, err := net.Dial("tcp", c.address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	request := compileTemplate(c.template, c.decisionCount)
	reply := make([]byte, 1024*(c.decisionCount+1))
	return func(next func() int) (allowed, refused int, err error) {
		if _, err := conn.Write(request(next)); err != nil {
			return 0, 0, err
		}
		response, err := readReply(conn, reply)
		if err != nil {
			return 0, 0, err
		}
		return c.countDecisions(response)
	}, nil
}

func (c httpClient) countDecisions(reply []byte) (allowed, refused int, err error) {
	status, _ := strconv.Atoi(string(reply[len("HTTP/1.1 "):][:3]))
	switch {
	case status == http.StatusTooManyRequests:
		return 0, c.decisionCount, nil
	case status/100 != 2:
		return 0, 0, fmt.Errorf("unexpected reply: %.300s", reply)
	case c.refusalText != "":
		refused = min(bytes.Count(reply, []byte(c.refusalText)), c.decisionCount)
	}
	return c.decisionCount - refused, refused, nil
}

// findPlaceholders returns the subslices of template that equal placeholder.
func findPlaceholders(template []byte, placeholder string) (slots [][]byte) {
	for {
		index := bytes.Index(template, []byte(placeholder))
		if index < 0 {
			return slots
		}
		slots = append(slots, template[index:index+len(placeholder)])
		template = template[index+len(placeholder):]
	}
}

// readReply reads one reply. Every server under test sends a Content-Length or no body.
func readReply(conn net.Conn, buffer []byte) ([]byte, error) {
	for size := 0; size < len(buffer); {
		n, err := conn.Read(buffer[size:])
		if err != nil {
			return nil, err
		}
		size += n
		head, body, complete := bytes.Cut(buffer[:size], []byte("\r\n\r\n"))
		_, length, _ := bytes.Cut(head, []byte("Content-Length: "))
		length, _, _ = bytes.Cut(length, []byte("\r"))
		contentLength := 0
		for _, digit := range length {
			contentLength = 10*contentLength + int(digit-'0')
		}
		if complete && len(body) >= contentLength {
			return buffer[:size], nil
		}
	}
	return nil, fmt.Errorf("a reply is longer than %d bytes", len(buffer))
}
