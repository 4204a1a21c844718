package main

import (
	"bytes"
	"errors"
	"os"
	"runtime/pprof"

	"github.com/google/pprof/profile"
)

// A profiler joins the CPU profiles of several turns, since the runtime cannot
// pause one. A nil profiler does nothing.
type profiler struct {
	file    *os.File
	current bytes.Buffer
	turns   []*profile.Profile
}

func newProfiler(path string) (*profiler, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	return &profiler{file: file}, nil
}

func (p *profiler) start() error {
	if p == nil {
		return nil
	}
	p.current.Reset()
	return pprof.StartCPUProfile(&p.current)
}

func (p *profiler) stop() error {
	if p == nil {
		return nil
	}
	pprof.StopCPUProfile()
	turn, err := profile.Parse(&p.current)
	if err != nil {
		return err
	}
	p.turns = append(p.turns, turn)
	return nil
}

// close writes the turns profiled so far.
func (p *profiler) close() error {
	if p == nil {
		return nil
	}
	if len(p.turns) == 0 {
		return p.file.Close()
	}
	merged, err := profile.Merge(p.turns)
	if err == nil {
		err = merged.Write(p.file)
	}
	return errors.Join(err, p.file.Close())
}
