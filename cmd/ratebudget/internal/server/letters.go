package server

import (
	"net/http"

	"github.com/ratebudget/ratebudget/coordinator"
)

type letterList struct {
	Letters []coordinator.Letter `json:"letters"`
}

func letters(r *http.Request, b *coordinator.Budget, _ nothing) (letterList, error) {
	list, err := firstOf(r, b.DeadLetters(r.Context()))
	return letterList{list}, err
}

func showLetter(r *http.Request, b *coordinator.Budget, _ nothing) (coordinator.Letter, error) {
	return b.DeadLetter(r.Context(), r.PathValue("id"))
}

func dropLetter(r *http.Request, b *coordinator.Budget, _ nothing) (nothing, error) {
	return nothing{}, b.DropDeadLetter(r.Context(), r.PathValue("id"))
}
