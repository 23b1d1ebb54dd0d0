package main

import (
	"github.com/quorate/quorate/cmd/quorate/internal/human"
	"github.com/quorate/quorate/quota"
)

type checkedQueue struct {
	Max  int `json:"max"`
	High int `json:"high"`
	Low  int `json:"low"`
}

type checkedShare struct {
	Agent      string     `json:"agent"`
	Pool       string     `json:"pool"`
	Limit      quota.Kind `json:"limit"`
	Guaranteed int64      `json:"guaranteed"`
	Lendable   int64      `json:"lendable"`
	Burst      *int64     `json:"burst,omitempty"`
}

func sharesOf(profiles []quota.Profile) []checkedShare {
	shares := []checkedShare{}
	for _, profile := range profiles {
		for _, s := range profile.Shares {
			shares = append(shares, checkedShare{profile.Name, s.Pool, s.Kind, s.Guaranteed, s.Lendable, s.Burst})
		}
	}
	return shares
}

// sharesText lists each limit's shares, and then what they leave. It is empty if there are none.
func sharesText(p quota.Policy) string {
	byLimit := map[quota.LimitID][]checkedShare{}
	for _, s := range sharesOf(p.Profiles) {
		id := quota.LimitID{Pool: s.Pool, Kind: s.Limit}
		byLimit[id] = append(byLimit[id], s)
	}
	if len(byLimit) == 0 {
		return ""
	}
	table := human.NewTable("POOL", "LIMIT", "SHARE OF", ">GUARANTEED", ">LENDS", ">BURST")
	for _, pool := range p.Pools {
		for _, limit := range pool.Limits {
			shares, rest := byLimit[quota.LimitID{Pool: pool.Name, Kind: limit.Kind}], limit.Amount
			for _, s := range shares {
				table.Add(pool.Name, string(limit.Kind), s.Agent, human.Count(s.Guaranteed), unlessZero(s.Lendable, human.Count), ifSet(s.Burst, human.Count))
				rest -= s.Guaranteed
			}
			if len(shares) > 0 {
				table.Add(pool.Name, string(limit.Kind), "(anyone)", human.Count(rest))
			}
		}
	}
	return table.String()
}

// unlessZero and ifSet leave a cell empty, so that a table drops the columns that a policy does not use.
func unlessZero[T comparable](value T, text func(T) string) string {
	var zero T
	if value == zero {
		return ""
	}
	return text(value)
}

func ifSet[T any](value *T, text func(T) string) string {
	if value == nil {
		return ""
	}
	return text(*value)
}
