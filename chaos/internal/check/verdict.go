package check

// Result is what a check concludes.
type Result string

// The results. Only Valid passes.
const (
	Valid   Result = "valid"
	Invalid Result = "invalid"
	// Undecided means that the run shows too little to say: a search ran out of time, traffic was
	// too thin, or a fault did not take effect.
	Undecided Result = "undecided"
)

// Finding is the conclusion of one check.
type Finding struct {
	Check  string `json:"check"`
	Result Result `json:"result"`
	// Detail says what was checked, with counts, or else what is wrong and where.
	Detail string `json:"detail"`
	// View is porcupine's own HTML page of a violation, if there is one.
	View []byte `json:"-"`
}

// Verdict is the conclusion of every check.
type Verdict struct {
	Result   Result    `json:"result"`
	Findings []Finding `json:"findings"`
}

func verdictOf(findings []Finding) Verdict {
	v := Verdict{Result: Valid, Findings: findings}
	for _, f := range findings {
		if f.Result != Valid && v.Result != Invalid {
			v.Result = f.Result
		}
	}
	return v
}
