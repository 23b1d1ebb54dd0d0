// Package policy turns a policy file into the resolved [quota.Policy] that the ledger enforces.
//
// Read the file, or its first [MaxBytes]+1 bytes, and pass it to [Parse] with the name that messages should show. Show
// the author every problem of an [*Error] and every warning of a [File]. Replicate the resolved policy, never the
// source alone, because defaults and providers' counting rules may differ in another release.
//
// Parsing has four steps. Package tree reads the YAML. readDocument splits that into its sections, and applies
// "extends". The resolve functions then read each definition's values with package scalar. Last, a linter
// checks the policy as a whole, and its prices against the catalog. After an error, a step continues with a zero value,
// to find further errors.
//
// Parse is safe on untrusted input. docs/reference/policy.md describes the format.
package policy

import (
	"fmt"
	"strings"
	"time"

	"github.com/quorate/quorate/policy/internal/tree"
	"github.com/quorate/quorate/provider/catalog"
	"github.com/quorate/quorate/quota"
)

// MaxBytes is the size of the largest policy file.
const MaxBytes = 2 << 20

// File is a policy file that has been read and found valid.
type File struct {
	Name string
	// Source is the text as given, in UTF-8 and without a byte order mark.
	Source string
	// Policy is canonical: two spellings of one policy are deeply equal.
	Policy quota.Policy
	// Warnings are about what is allowed but probably not meant.
	Warnings []Problem
	// Waived are the errors that only [ParseStored] lets pass. They are among the Warnings too.
	Waived []Problem
}

// Problem is an error or a warning. Its message says what is wrong, and then how to fix it.
type Problem struct {
	File string
	// Line is 0 for a problem with the whole file.
	Line    int
	Message string
}

// String returns the problem as compilers print theirs: "quorate.yaml:12: message".
func (p Problem) String() string {
	if p.Line == 0 {
		return fmt.Sprintf("%s: %s", p.File, p.Message)
	}
	return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Message)
}

// Error lists what makes a policy file invalid, by line.
type Error struct {
	Problems []Problem
}

// Error returns one problem a line.
func (e *Error) Error() string {
	lines := make([]string, len(e.Problems))
	for i, problem := range e.Problems {
		lines[i] = problem.String()
	}
	return strings.Join(lines, "\n")
}

// Parser holds what the checks of a file need to know about the cluster that it is for. None of that changes the
// resolved policy. The zero value stands for a new cluster.
type Parser struct {
	// Catalog is the price catalog in force. With nil, it is the built-in one.
	Catalog *catalog.Catalog
	// Now chooses among the catalog's dated prices. If it is zero, the catalog's own date does.
	Now time.Time
	// LedgerVersion is that of the cluster's ledger. With 0, it is the newest.
	LedgerVersion int
	// KeysAreOff says that the cluster asks no caller for a key or a token.
	KeysAreOff bool
}

// Parse is [Parser.Parse] for a new cluster.
func Parse(name string, data []byte) (*File, error) { return Parser{}.Parse(name, data) }

// ParseStored is [Parser.ParseStored] for a new cluster.
func ParseStored(name string, data []byte) (*File, error) { return Parser{}.ParseStored(name, data) }

// Parse reads a policy in YAML or JSON. Its error is always an [*Error].
func (p Parser) Parse(name string, data []byte) (*File, error) {
	return p.parse(name, data, new(diagnostics))
}

// ParseStored is Parse for a file that a cluster may have accepted under an earlier release or another catalog. It
// waives the checks that were added since the first release, so that such a file still loads.
func (p Parser) ParseStored(name string, data []byte) (*File, error) {
	return p.parse(name, data, &diagnostics{waiveNewChecks: true})
}

func (p Parser) parse(name string, data []byte, diag *diagnostics) (*File, error) {
	if len(data) > MaxBytes {
		message := fmt.Sprintf("the file is larger than %d MiB; shorten it with extends and agent patterns", MaxBytes>>20)
		return nil, &Error{Problems: []Problem{{File: name, Message: message}}}
	}
	source := tree.Decode(data)
	root, syntaxErr := tree.Parse(source)
	if syntaxErr != nil {
		return nil, &Error{Problems: []Problem{{File: name, Line: syntaxErr.Line, Message: syntaxErr.Message}}}
	}
	doc := readDocument(diag, root)
	resolved := quota.Policy{TrackSpend: true, Aliases: true, Zone: emptyForUTC(doc.zone), Routes: resolveRoutes(doc)}
	resolved.Targets = resolveTargets(doc, resolved.Routes)
	resolved.Pools = resolvePools(doc, resolved.Targets)
	pools := indexPools(resolved.Pools)
	resolved.Profiles = resolveProfiles(doc, pools)
	resolved.Budgets = resolveBudgets(doc)
	resolved.Alerts = resolveAlerts(doc, resolved.Profiles)
	resolved.Identity = resolveIdentity(doc)
	if p.LedgerVersion == quota.FirstVersion {
		refuseFormat2Keys(doc, resolved.Targets)
	}
	if !diag.failed() { // These steps follow references between definitions, which must all be valid.
		inheritBudgetPools(doc, &resolved, pools)
		linter{document: doc, policy: resolved, index: pools}.run(p)
	}
	if diag.failed() {
		return nil, &Error{Problems: diag.errors.sorted(name)}
	}
	warnings, waived := diag.warnings.sorted(name), diag.waived.sorted(name)
	return &File{Name: name, Source: source, Policy: resolved, Warnings: warnings, Waived: waived}, nil
}
