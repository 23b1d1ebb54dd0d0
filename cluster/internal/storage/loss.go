package storage

import (
	"fmt"

	"github.com/hashicorp/raft"
)

// A loss is something that a readable folder lacks, or may lack, although its node acknowledged it.
type loss struct {
	grade  lossGrade
	reason string // a clause that names the file
}

type lossGrade int

const (
	// possibleEntries cannot be told from a torn write, which loses nothing that was acknowledged.
	possibleEntries lossGrade = iota + 1
	// certainEntries are missing from the end of the log. A leader can send them again.
	certainEntries
	// possibleVote may have been forgotten, which no leader can repair.
	possibleVote
)

// loss returns the gravest, or the zero value.
func (in *inspection) loss() loss {
	m := in.manifest
	switch {
	case in.identity.NodeID == "":
		return loss{}
	case in.boltWentBack():
		return loss{possibleVote, logFile + " has lost its newest changes: it is an older copy, or damaged"}
	case m == nil && !in.bothMetasWhole:
		return loss{possibleVote, "a meta page of " + logFile + " is damaged, so its newest change may be lost"}
	case m != nil && in.last.Index < m.lastIndex:
		return loss{certainEntries, fmt.Sprintf("%s, %s and %s end at entry %d, but the node had stored up to entry %d",
			journalFile, logFile, snapshotDir, in.last.Index, m.lastIndex)}
	case m != nil && m.doubt != "":
		return loss{possibleEntries, m.doubt}
	case in.journal.brokenEnd:
		return in.mayHaveLost("the last append to " + journalFile + " was torn by a power cut, or is damaged")
	case !in.bothMetasWhole:
		return in.mayHaveLost("a meta page of " + logFile + " was torn by a power cut, or is damaged")
	case m == nil && in.hasManifest:
		return in.mayHaveLost(manifestFile + " is missing or damaged, and nothing else says where the log ends")
	}
	return loss{}
}

func (in *inspection) mayHaveLost(cause string) loss {
	return loss{possibleEntries, fmt.Sprintf("%s, so what followed entry %d may be lost", cause, in.last.Index)}
}

// refuseLoss returns an error if the node must not run with what it has lost.
func (in *inspection) refuseLoss() error {
	l := in.loss()
	if l.grade < certainEntries || (l.grade == certainEntries && hasOtherVoter(in.servers, in.identity.NodeID)) {
		return nil
	}
	return fmt.Errorf("%w: %s", errRecoverable, l.reason)
}

func hasOtherVoter(servers []raft.Server, self string) bool {
	for _, server := range servers {
		if server.Suffrage == raft.Voter && string(server.ID) != self {
			return true
		}
	}
	return false
}
