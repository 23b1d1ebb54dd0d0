package peer

import (
	"errors"
	"testing"
)

func TestWhoMayTalk(t *testing.T) {
	a, b := Identity{ClusterID: "c", NodeID: "a"}, Identity{ClusterID: "c", NodeID: "b"}
	fresh, foreign := Identity{NodeID: "b"}, Identity{ClusterID: "other", NodeID: "b"}
	for name, tc := range map[string]struct {
		hello    hello
		answerer Identity
		want     error
	}{
		"members":                     {hello{a, "b", Raft}, b, nil},
		"a fresh node takes calls":    {hello{a, "b", Calls}, fresh, nil},
		"a fresh node does not vote":  {hello{a, "b", Raft}, fresh, errNotYet},
		"a fresh node does not lead":  {hello{fresh, "a", Raft}, a, errNotYet},
		"another cluster":             {hello{a, "b", Calls}, foreign, ErrRefused},
		"another node at the address": {hello{a, "old", Raft}, b, ErrRefused},
		"a copied folder":             {hello{a, "a", Raft}, a, ErrRefused},
		"no id":                       {hello{Identity{ClusterID: "c"}, "b", Raft}, b, ErrRefused},
		"an unknown stream":           {hello{a, "b", "video"}, b, ErrRefused},
	} {
		if err := tc.hello.check(tc.answerer); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", name, err, tc.want)
		}
	}
}
