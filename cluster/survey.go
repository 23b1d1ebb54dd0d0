package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// A survey is the cluster as one node sees it at one instant. Every rule of membership is a
// function of it, so the leader acts on the same reasons that Status shows.
type survey struct {
	self      string
	clusterID string
	servers   []raft.Server
	contacts  map[string]contact // this node's too
	register  *register
	version   int // the Machine's

	now, openedAt time.Time
	settle        time.Duration
}

func (n *Node) survey() survey {
	s := survey{
		self: n.self.ID, servers: n.servers(), contacts: n.roster.contacts(), register: n.applier.register.Load(),
		version: n.applier.machine.Version(), now: time.Now(), openedAt: n.openedAt, settle: n.cfg.settle,
	}
	own := contact{profile: n.self, report: n.ownState(), heardAt: s.now, local: true, steadySince: n.openedAt}
	s.contacts[s.self], s.clusterID = own, own.report.Standing.Cluster()
	return s
}

// profile has the id for a name if none is known.
func (s survey) profile(id string) profile {
	p := s.contacts[id].profile
	if p.ID == "" {
		m, _ := s.register.removal(profile{ID: id})
		p = profile{ID: id, Name: cmp.Or(m.Name, id)}
	}
	return p
}

func (s survey) name(id string) string { return s.profile(id).Name }

func (s survey) members() []string {
	ids := make([]string, len(s.servers))
	for i, server := range s.servers {
		ids[i] = string(server.ID)
	}
	return ids
}

func (s survey) isMember(id string) bool { return slices.Contains(s.members(), id) }
func (s survey) voters() []string        { return votersOf(s.servers) }
func (s survey) isVoter(id string) bool  { return slices.Contains(s.voters(), id) }

// applicants lists the nodes that answer, and belong or want to belong to this cluster, but are not members.
func (s survey) applicants() []string {
	return keep(slices.Sorted(maps.Keys(s.contacts)), func(id string) bool {
		c := s.contacts[id]
		standing := c.report.Standing
		return c.connected() && !s.isMember(id) && standing.ClusterID == s.clusterID && (standing.Joined || standing.Applying())
	})
}

// namesake returns another member of the same name.
func (s survey) namesake(id string) (other string, found bool) {
	ids := keep(s.members(), func(m string) bool { return m != id && s.name(m) == s.name(id) })
	if len(ids) == 0 {
		return "", false
	}
	return ids[0], true
}

// spare is how many of these voters can still fail.
func (s survey) spare(voters []string) int {
	return len(keep(voters, func(id string) bool { return s.contacts[id].fit() })) - quorumOf(len(voters))
}

// settled reports whether a node has been healthy and kept up for long enough to be relied on.
func (s survey) settled(id string) bool {
	c := s.contacts[id]
	return c.fit() && !c.steadySince.IsZero() && s.now.Sub(c.steadySince) >= s.settle
}

// gone reports whether old has made way for its namesake: no node hears it, and it has been silent
// for long, or the namesake answers at its address.
func (s survey) gone(old, namesake string) bool {
	for id, c := range s.contacts {
		if c.connected() && (id == old || slices.Contains(c.report.Hears, old)) {
			return false
		}
	}
	was, is := s.contacts[old], s.contacts[namesake]
	silence := min(s.now.Sub(was.heardAt), s.now.Sub(s.openedAt))
	return s.now.Sub(is.answeringSince) >= s.settle && (was.profile.PeerAddr == is.profile.PeerAddr || silence >= 3*s.settle)
}

// The functions below each return a clause about the node, or "" if there is nothing against it.

func (s survey) whyOutside(id string) string {
	if m, removed := s.register.removal(s.profile(id)); removed {
		return m.reason()
	}
	return s.whyNotAdmitted(id)
}

func (m mark) reason() string {
	if m.Replaced {
		return "it was removed, and another node has its name; empty its data folder and give it a new name"
	}
	return "it was removed, and stays out until an operator adds it"
}

func (s survey) whyNotAdmitted(id string) string {
	if why := s.whyUnusable(id); why != "" {
		return why
	}
	switch old, taken := s.namesake(id); {
	case taken && s.contacts[old].connected():
		return fmt.Sprintf("the member %s has the same name, and answers; give this one another", old)
	case taken:
		return fmt.Sprintf("the member %s has the same name, and is replaced once it is certainly gone", old)
	case len(s.servers) >= maxMembers:
		return fmt.Sprintf("the cluster has %d members, which is the most", maxMembers)
	}
	return ""
}

func (s survey) whyUnusable(id string) string {
	switch c := s.contacts[id]; {
	case !c.connected():
		return "it does not answer"
	case c.report.Unfit != "":
		return "it is unfit: " + c.report.Unfit
	case c.profile.Supports < s.version:
		return tooOld(c.profile.Supports, s.version)
	}
	return ""
}

func tooOld(supports, version int) string {
	return fmt.Sprintf("it supports versions up to %d, and the cluster runs version %d; upgrade it", supports, version)
}

// whyNotTrusted is about whether a member could vote or lead right now.
func (s survey) whyNotTrusted(id string) string {
	switch c, why := s.contacts[id], s.whyUnusable(id); {
	case c.profile.Replica:
		return "it was started as a replica"
	case s.register.removed(id):
		return "it is being removed"
	case why != "":
		return why
	case c.report.Doubt != "":
		return "its log is being repaired"
	case !c.local && !c.keepsUp():
		return fmt.Sprintf("it is catching up, and has applied %d of %d entries", c.report.Applied, s.contacts[s.self].report.Applied)
	}
	return ""
}

// whyNotPromotable also keeps one machine from having two votes: a voter whose name is not known
// may be this node before a wipe.
func (s survey) whyNotPromotable(id string) string {
	for _, voter := range s.voters() {
		switch s.name(voter) {
		case s.name(id):
			return fmt.Sprintf("the voter %s has the same name", voter)
		case voter:
			return fmt.Sprintf("the voter %s has never answered, and may be the same machine; start or remove that one", voter)
		}
	}
	return s.whyNotTrusted(id)
}

func (s survey) whyNonvoter(id string) string {
	switch why := s.whyNotPromotable(id); {
	case s.register.demoted(s.profile(id)):
		return "it was demoted, and does not vote until an operator promotes it"
	case why == "" && !s.settled(id):
		return fmt.Sprintf("it is promoted once it has kept up for %v", s.settle)
	default:
		return why
	}
}

// whyNeeded is about taking a member's vote away.
func (s survey) whyNeeded(id string) string {
	rest := keep(s.voters(), func(voter string) bool { return voter != id })
	// One that is far behind answers, but could commit nothing until it has caught up.
	serving := keep(rest, func(voter string) bool { c := s.contacts[voter]; return c.fit() && (c.local || c.keepsUp()) })
	switch quorum := quorumOf(len(rest)); {
	case !s.isVoter(id) || len(serving) >= quorum:
		return ""
	case len(rest) == 0:
		return "it is the only voter"
	default:
		return fmt.Sprintf("that would cost the quorum: %d of the other %d voters would be needed, and only %d can serve; "+
			"first bring back or remove those that cannot", quorum, len(rest), len(serving))
	}
}

// successors lists the other voters that could lead, the fittest first.
func (s survey) successors() []string {
	ids := keep(s.voters(), func(id string) bool { return id != s.self && s.contacts[id].fit() && !s.mustNotVote(id) })
	rank := func(id string) (rank int) {
		for _, merit := range []bool{s.contacts[id].keepsUp(), s.inLeaderRegion(id), s.settled(id)} {
			if rank *= 2; merit {
				rank++
			}
		}
		return rank
	}
	slices.SortStableFunc(ids, func(a, b string) int { return rank(b) - rank(a) })
	return ids
}

func (s survey) mustNotVote(id string) bool {
	p := s.profile(id)
	return p.Replica || s.register.removed(id) || s.register.demoted(p)
}

func votersOf(servers []raft.Server) []string {
	var ids []string
	for _, server := range servers {
		if server.Suffrage == raft.Voter {
			ids = append(ids, string(server.ID))
		}
	}
	return ids
}

func quorumOf(voters int) int { return voters/2 + 1 }

func keep(ids []string, wanted func(id string) bool) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !wanted(id) })
}
