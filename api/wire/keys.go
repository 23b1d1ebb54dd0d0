package wire

import "time"

// Role is what a key may do.
type Role string

// The roles.
const (
	AdminRole  Role = "admin"  // everything
	AgentRole  Role = "agent"  // call as its agents, and move their reservations
	ReaderRole Role = "reader" // watch, and change nothing
)

// KeyRequest asks for a new key.
type KeyRequest struct {
	// Role may be left out if Agent is set.
	Role Role `json:"role,omitempty"`
	// Agent is a name, or a pattern with one trailing star. Only AgentRole takes one, and needs it.
	Agent string `json:"agent,omitempty"`
	// Name is for people, and is who the audit log names.
	Name string `json:"name,omitempty"`
	// GatewayOnly makes an agent's key that the gateway takes and the API refuses.
	GatewayOnly bool `json:"gateway_only,omitempty"`
}

// Key describes one.
type Key struct {
	ID        string    `json:"id"`
	Role      Role      `json:"role"`
	Agent     string    `json:"agent,omitempty"`
	Name      string    `json:"name,omitempty"`
	CreatedBy string    `json:"created_by"`
	CreatedAt time.Time `json:"created_at"`
	// GatewayOnly means that the gateway takes it and the API refuses it.
	GatewayOnly bool `json:"gateway_only,omitempty"`
	// RevokedAt is zero while it works.
	RevokedAt time.Time `json:"revoked_at,omitzero"`
	// Secret is what its holder sends. It comes only with the reply that made the key.
	Secret string `json:"secret,omitempty"`
}

// Keys lists them, oldest first, and revoked ones too.
type Keys struct {
	Keys []Key `json:"keys"`
}
