package quota

// payer is a target or a profile of the policy, as the one that some earlier spend now belongs to.
type payer struct {
	// source names the target or the agent under which the money was spent.
	source  SpendSource
	name    string
	pools   []*pool
	profile *profile // nil for a target
}

// payers finds who stands, in one plan, for the names under which money was spent.
type payers struct {
	plan    *plan
	history *policyHistory
	// reused holds the targets that have just taken over the definition of another, by that one's name.
	reused map[string][]string
}

// of returns the payers of a call that was granted at an instant.
func (p payers) of(agent, target string, granted Instant) []payer {
	return append(p.ofTarget(target), p.ofAgent(agent, granted)...)
}

func (p payers) ofTarget(name string) (found []payer) {
	add := func(names []string, guessed bool) {
		for _, successor := range names {
			if t := p.plan.targetByName[successor]; t != nil {
				source := SpendSource{Kind: TargetScope, Name: name, Guessed: guessed}
				found = append(found, payer{source: source, name: t.Name, pools: t.pools})
			}
		}
	}
	add([]string{name}, false)
	add(p.reused[name], true)
	if former := p.history.targetByName[name]; former != nil {
		add(former.Successors, former.Guessed)
	}
	return found
}

// ofAgent takes an agent's name or a profile's. It returns the profile that admits the name now and, if
// the one that did at the time has left the policy, its successors.
func (p payers) ofAgent(name string, granted Instant) (found []payer) {
	if name == "" {
		return nil
	}
	add := func(to *profile, source SpendSource) {
		if to != nil {
			found = append(found, payer{source: source, name: to.Name, pools: to.pools, profile: to})
		}
	}
	admitting, _ := p.plan.profiles.find(name)
	former, _ := p.history.profileByName.find(name)
	if admitting != nil {
		add(admitting, SpendSource{Kind: AgentScope, Name: admitting.Name})
	}
	if former == nil || Instant(former.Left) < granted || admitting != nil && Matches(former.Name, admitting.Name) {
		return found
	}
	for _, successor := range former.Successors {
		if to := p.plan.profileNamed(successor); to != admitting {
			add(to, SpendSource{Kind: AgentScope, Name: former.Name, Guessed: former.Guessed})
		}
	}
	return found
}

// poolNames lists the pools that some payers reach, each once.
func poolNames(all []payer) (names []string) {
	seen := map[*pool]bool{}
	for _, payer := range all {
		for _, pool := range payer.pools {
			if !seen[pool] {
				seen[pool], names = true, append(names, pool.Name)
			}
		}
	}
	return names
}
