package quota

import "time"

// DailyRun names the run of an agent's calls that state none and are granted on one UTC day.
func DailyRun(agent string, at Instant) string { return agent + "/" + at.Time().Format(time.DateOnly) }

// runOf returns the run that a request states or, if it states none and its profile limits runs, its daily run.
func (p *plan) runOf(agent *profile, r *Request, at Instant) string {
	if r.Run == "" && agent.RunLimits != nil && p.policy.TrackSpend {
		return DailyRun(r.Agent, at)
	}
	return r.Run
}
