package server

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"github.com/ratebudget/ratebudget/coordinator"
)

const (
	defaultEntries = 100
	maxEntries     = 10_000
	parallelReads  = 8
)

type budgetStatus struct {
	coordinator.Status
	DeadLetters int `json:"dead_letters"`
	// Proxy is the path at which this server proxies the budget, if it does.
	Proxy string `json:"proxy,omitempty"`
	Error string `json:"error,omitempty"`
}

type budgetList struct {
	Store   string         `json:"store"`
	Budgets []budgetStatus `json:"budgets"`
}

func (s *server) list(r *http.Request, _ nothing) (budgetList, error) {
	names, err := s.coord.Budgets(r.Context())
	if err != nil {
		return budgetList{}, err
	}
	budgets := make([]budgetStatus, len(names))
	each(names, func(i int, name string) {
		status, err := s.describe(r.Context(), s.coord.Budget(name), coordinator.Query{})
		if errors.Is(err, coordinator.ErrUnknownBudget) {
			return // it was deleted just now
		}
		if err != nil {
			status.Error = err.Error()
		}
		budgets[i] = status
	})
	return budgetList{s.config.Store(), slices.DeleteFunc(budgets, func(b budgetStatus) bool { return b.Budget == "" })}, nil
}

func (s *server) status(r *http.Request, b *coordinator.Budget, _ nothing) (budgetStatus, error) {
	return s.describe(r.Context(), b, coordinator.Query{Model: r.URL.Query().Get("model")})
}

// describe gives what this server knows of the budget even with an error.
func (s *server) describe(ctx context.Context, b *coordinator.Budget, q coordinator.Query) (status budgetStatus, err error) {
	if status.Status, err = b.Status(ctx, q); err == nil {
		status.DeadLetters, err = b.CountDeadLetters(ctx)
	}
	status.Budget, status.Store = b.Name(), s.config.Store()
	if s.upstreams[b.Name()] != nil {
		status.Proxy = "/" + b.Name()
	}
	return status, err
}

type eventList struct {
	Events []coordinator.Event `json:"events"`
}

func events(r *http.Request, b *coordinator.Budget, _ nothing) (eventList, error) {
	list, err := firstOf(r, b.Log(r.Context()))
	return eventList{list}, err
}

// firstOf collects as many entries as the request's limit asks for.
func firstOf[T any](r *http.Request, entries iter.Seq2[T, error]) ([]T, error) {
	limit := defaultEntries
	if asked := r.URL.Query().Get("limit"); asked != "" {
		var err error
		if limit, err = strconv.Atoi(asked); err != nil || limit < 1 || limit > maxEntries {
			return nil, invalidf("limit: write a number from 1 to %d", maxEntries)
		}
	}
	list := []T{}
	for entry, err := range entries {
		if err != nil {
			return nil, err
		}
		if list = append(list, entry); len(list) == limit {
			break
		}
	}
	return list, nil
}

// each visits items a few at a time, so that many budgets do not cost a round trip each in turn.
func each[T any](items []T, visit func(int, T)) {
	var group sync.WaitGroup
	slots := make(chan struct{}, parallelReads)
	for i, item := range items {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			visit(i, item)
		})
	}
	group.Wait()
}
