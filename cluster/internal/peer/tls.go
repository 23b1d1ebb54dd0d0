package peer

import (
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/quorate/quorate/cluster/internal/secret"
)

// secure runs TLS 1.3 over conn, as tls.Client or tls.Server. Each side presents
// the identity of its first secret, and accepts that of any.
func (e *Endpoint) secure(conn *Conn, side func(net.Conn, *tls.Config) *tls.Conn) error {
	own := e.ring.Keys()[0]
	secured := side(conn.raw, &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{own.Certificate},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		// There is no authority or host name to check: the key itself is pinned.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !e.ring.Accepts(presented(state)) {
				return secret.ErrDiffers
			}
			return nil
		},
	})
	if err := secured.SetDeadline(time.Now().Add(e.cfg.Timeout())); err != nil {
		return err
	}
	if err := secured.Handshake(); err != nil {
		return err
	}
	state := secured.ConnectionState()
	binding, err := state.ExportKeyingMaterial("EXPORTER-Channel-Binding", nil, 32) // RFC 9266
	if err != nil {
		return err
	}
	conn.Conn, conn.binding = secured, fmt.Sprintf("%x", binding)
	conn.reader.Reset(secured)
	conn.proof.Store(&proof{ours: own.ID, theirs: presented(state)})
	return nil
}

// presented is zero, which no ring accepts, for a certificate of another kind.
func presented(state tls.ConnectionState) (id secret.ID) {
	if len(state.PeerCertificates) > 0 {
		key, _ := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
		copy(id[:], key)
	}
	return id
}

// explainTLS turns the failures that secrets cause into refusals. In TLS 1.3 a
// caller learns that it was refused only at its first read, so this is for the
// errors of the whole handshake.
func explainTLS(err error) error {
	alert, _ := errors.AsType[*net.OpError](err)
	// crypto/tls exports no type for the alerts that it receives.
	if errors.Is(err, secret.ErrDiffers) || alert != nil && alert.Err.Error() == "tls: bad certificate" {
		return fmt.Errorf("%w: %w", ErrRefused, secret.ErrDiffers)
	}
	// A node without a secret answers with a plain refusal.
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && header.RecordHeader[0] == 0 {
		return fmt.Errorf("%w: %w", ErrRefused, secret.ErrOtherHasNone)
	}
	return err
}
