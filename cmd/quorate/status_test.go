package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/quorate/quorate/api/wire"
)

func TestStatusAndMembers(t *testing.T) {
	n := startSeededNode(t)
	wantText(t, n.prints("status"), "Ready yes Leader n1", "Ledger age ", ", since 20", "n1 leader eu yes")
	wantText(t, n.prints("members", "list"), "NAME ROLE REGION HEALTHY VERSION LAG LAST CONTACT ID n1 leader eu yes", " 0 now ", "can take no more failures")
	if got := decode[status](t, n.prints("status", "--json")); !got.Ready || got.Leader != "n1" || len(got.Members) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestStatusFailsWithoutAQuorum(t *testing.T) {
	n := startNode(t, "--data-dir", t.TempDir(), "--policy", writeFile(t, testPolicy), "--bootstrap-expect", "3")
	got := n.exits(1, "status")
	wantText(t, got.stdout, "Ready no Leader none")
	wantText(t, got.stderr, "the cluster is not ready")
}

func TestAlarmsFailAndNamesCannotDisturbTheTerminal(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"status": "ok", "node": "n\u001b[2J", "members": [{"name": "a\nb"}], "alarms": ["n2 differs"]}`)
	}))
	defer server.Close()
	got := newShell(t).exits(1, "status", "--addr", server.URL)
	wantText(t, got.stdout, `n\x1b[2J`, `a\nb`, "ALARM n2 differs")
	wantText(t, got.stderr, "1 alarm")
}

func TestAddrPassesOverANodeThatDoesNotAnswer(t *testing.T) {
	broken := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer broken.Close()
	n := startSeededNode(t)
	wantText(t, n.prints("members", "list", "--addr", broken.URL+", "+n.env["QUORATE_ADDR"]), "n1 leader")

	got := n.exits(1, "headroom", "--json", "--addr", broken.URL)
	wantText(t, got.stderr, "Is a node running at "+broken.URL)
	if problem := decode[wire.Problem](t, got.stdout); problem.Code != wire.NoQuorum {
		t.Errorf("got %+v", problem)
	}
}

func TestHeadroom(t *testing.T) {
	n := startSeededNode(t)
	n.reserve("held", "", false)
	wantText(t, n.prints("headroom"),
		"free rph sliding 5,000 0 0 5,000 gpt tph sliding 85,000 0 1,200 83,800 gpt concurrency",
		"usd_per_month calendar $5,000.00 $0.00 $0.0045 $4,999.9955")

	one := n.prints("headroom", "--pool", "free", "--stale")
	wantText(t, one, "free rph", "one node's copy")
	if strings.Contains(one, "gpt") {
		t.Errorf("--pool left another pool in:\n%s", one)
	}
	if got := decode[wire.Headroom](t, n.prints("headroom", "--json", "--pool", "gpt")); got.Pools[0].Limits["tph"].Held != 1200 {
		t.Errorf("got %+v", got)
	}
	wantText(t, n.complains("headroom", "--pool", "nope"), "not_found")
}

func TestANodeThatAnotherClusterTurnsAwayIsNotToldToRecover(t *testing.T) {
	lost := wire.Cluster{ClusterID: "old", Spare: -1}
	wantText(t, spareText(lost), "quorate recover")
	lost.Alarms = []string{"Cannot talk to n1: handshake refused: n2 belongs to cluster old, but n1 to cluster new."}
	if text := spareText(lost); strings.Contains(text, "quorate recover") || !strings.Contains(text, "empty data folder") {
		t.Errorf("the advice is %q", text)
	}
}
