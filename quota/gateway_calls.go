package quota

// guardGatewayCall refuses an operation that would change the count of a call which the gateway relays, unless
// the gateway sent it. Once the call's lease has passed, its gateway may be gone, so an admin may then end it.
func guardGatewayCall(c *call, op Op) *Refusal {
	switch {
	case !c.Gateway || op.Gateway:
		return nil
	case op.Key != "" || op.Verb == Extend:
		return refuse(Forbidden, c.ID,
			"the gateway relays the call %q, and extends and settles it by itself; to end it, close its connection", c.ID)
	case c.State == Started:
		return refuse(Forbidden, c.ID,
			"the gateway is still relaying the call %q, and will settle it; an admin may do so once it is unknown", c.ID)
	default:
		return nil
	}
}
