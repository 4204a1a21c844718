package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
)

func TestServeAnswersWhatItSuggests(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	printed, out := io.Pipe()
	done := make(chan error, 1)
	go func() {
		done <- run(ctx, out, options{addr: "127.0.0.1:0"})
		out.Close()
	}()
	defer func() {
		interrupt()
		printed.Close()
		if err := <-done; err != nil {
			t.Errorf("after the interrupt: %v", err)
		}
	}()

	suggestion := regexp.MustCompile(`(?:curl|Open) (\S+)(?: -X (\w+))?(?: -d '?([^']+))?`)
	var answers strings.Builder
	for lines := bufio.NewScanner(printed); lines.Scan(); {
		if m := suggestion.FindStringSubmatch(lines.Text()); m != nil {
			answers.Write(curl(t, m[1], m[2], m[3]))
		}
		if strings.Contains(lines.Text(), "Ctrl-C") {
			break
		}
	}
	for _, want := range []string{`"stock":100`, `"unpaid"`, `"left":9`, "tiercache_", "<form"} {
		if !strings.Contains(answers.String(), want) {
			t.Errorf("no answer has %s", want)
		}
	}
}

func curl(t *testing.T, url, method, data string) []byte {
	t.Helper()
	if method == "" && data != "" {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode >= 300 {
		t.Errorf("%s %s: %s %s, %v", req.Method, url, resp.Status, body, err)
	}
	return body
}
