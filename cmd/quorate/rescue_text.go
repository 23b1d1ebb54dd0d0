package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/quorate/quorate/cluster"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
)

// survivor is what a stopped node knew of its cluster.
type survivor struct {
	Term      uint64         `json:"term"`
	LastIndex uint64         `json:"last_index"`
	Members   []formerMember `json:"members"`
	Damage    string         `json:"damage,omitempty"`
}

type formerMember struct {
	ID         string `json:"id"`
	Name       string `json:"name"`
	Role       string `json:"role"`
	GossipAddr string `json:"gossip_addr,omitempty"`
	IsSurvivor bool   `json:"is_survivor"`
}

func survivorOf(from *cluster.Survivor) *survivor {
	if from == nil {
		return nil
	}
	s := &survivor{Term: from.Term, LastIndex: from.LastIndex, Members: []formerMember{}, Damage: from.Loss}
	for _, m := range from.Members {
		role := "voter"
		if m.Role == "nonvoter" {
			role = m.Role
		}
		s.Members = append(s.Members, formerMember{ID: m.ID, Name: m.Name, Role: role, GossipAddr: m.GossipAddr, IsSurvivor: m.ID == from.NodeID})
	}
	return s
}

func (s *survivor) text() string {
	table := human.NewTable("MEMBER", "ROLE", "ID", "NOTE")
	for _, m := range s.Members {
		note := ""
		if m.IsSurvivor {
			note = "this folder"
		}
		table.Add(m.Name, m.Role, m.ID, note)
	}
	var damage string
	if s.Damage != "" {
		damage = fmt.Sprintf("This folder is not whole: %s.\n", human.Safe(s.Damage))
	}
	return fmt.Sprintf(`%s
%sThis folder ends at term %s, index %s. If other members' folders survive, run this with --dry-run on each,
and recover only the one with the highest term and, among those, the highest index.
Entries that it stored and the old cluster never confirmed take effect.
`, table, damage, human.Count(s.Term), human.Count(s.LastIndex))
}

const lossWarning = `Whatever the old cluster did after %s (%s ago) is lost:
  - Money spent since is not counted, so it can be spent again.
  - Keys made since stop working, and keys revoked since work again.
  - Changes of policy, pauses, resumes and adjustments since are undone.
  - Calls granted since are unknown to the new cluster.
The new cluster also forgets which nodes were removed or demoted.
Limits on requests and tokens start exhausted, since lost calls may have used them, and free up as usual.
A longer limit is charged only what its pool's shorter ones could have let through since.

The old cluster must be stopped for good, every node of it: two clusters would each grant the whole budget.
`

func (r rescued) lossText() string {
	parts := []string{r.text()}
	if r.Survivor != nil {
		parts = append(parts, r.Survivor.text())
	}
	return strings.Join(append(parts, fmt.Sprintf(lossWarning, human.Time(r.At), human.Duration(max(0, time.Since(r.At))))), "\n")
}

const nextSteps = `
1. Start this node, adding the addresses and secrets that your nodes use:
     quorate serve%s --data-dir %s
2. Start each other node likewise, with an empty data folder:
     quorate serve --name NAME --data-dir EMPTY_FOLDER --bootstrap-expect 0 --join %s
3. See that they have joined, and what is left:
     quorate members list
     quorate headroom
4. Redo what was lost. Add the spend that the providers' bills show, and check the keys and the policy:
     quorate adjust --pool %s --limit %s --by DOLLARS --why 'spent after index %d'
     quorate keys list
     quorate policy show
`

func (r rescued) nextStepsText() string {
	text := fmt.Sprintf("\n%s now holds the only node of a new cluster.\n", human.Safe(r.DataDir))
	var self formerMember
	if r.Survivor != nil {
		text += fmt.Sprintf("Its old files are in %s; delete them once all is well.\n", human.Safe(r.Kept))
		for _, m := range r.Survivor.Members {
			if m.IsSurvivor {
				self = m
			}
		}
	}
	name, budget := "", spend{Pool: "POOL", Limit: "usd_per_month"}
	if self.Name != self.ID { // An id stands in for a name that is lost.
		name = " --name " + shellWord(self.Name)
	}
	if len(r.Spend) == 1 {
		budget = r.Spend[0]
	}
	return text + fmt.Sprintf(nextSteps, name, shellWord(r.DataDir), shellWord(cmp.Or(self.GossipAddr, "THIS_HOST:7402")),
		shellWord(budget.Pool), budget.Limit, r.Index)
}
