package health

// caution is how many times slower slots are added near the level at which the provider last refused.
const caution = 8

// Slots looks for a provider's real concurrency: it adds a slot for each round of good calls, and
// halves on a refusal.
type Slots struct {
	Limit int64 `codec:"1" msgpack:"limit,omitempty"`
	// Good counts the good calls since Limit last moved.
	Good int64 `codec:"2" msgpack:"good,omitempty"`
	// Refused is what Limit was when it last halved.
	Refused int64 `codec:"3" msgpack:"refused,omitempty"`
	// Episode is the last call that was granted before then.
	Episode uint64 `codec:"4" msgpack:"episode,omitempty"`
}

// Succeed counts a good call, which was one of so many in use. A limit that is not being used has
// not been tested, and stays.
func (s *Slots) Succeed(call uint64, inUse, most int64) {
	if call <= s.Episode || 2*inUse < s.Limit || s.Limit >= most {
		return
	}
	round := s.Limit
	if s.Limit < s.Refused && s.Limit >= s.Refused-s.Refused/8-1 {
		round *= caution
	}
	if s.Good++; s.Good >= round {
		s.Limit, s.Good = s.Limit+1, 0
	}
}

// Halve answers a refusal, unless the call was already under way at the last one.
func (s *Slots) Halve(call, latest uint64, least int64) {
	if call > s.Episode {
		*s = Slots{Limit: max(least, s.Limit/2), Refused: s.Limit, Episode: latest}
	}
}
