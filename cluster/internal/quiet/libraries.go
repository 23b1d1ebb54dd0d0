package quiet

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"strings"

	"github.com/hashicorp/go-hclog"
)

// raftLevels overrides the rule that Raft's errors are warnings and all else is
// detail. The errors listed only mean that a peer is down or behind, or that the
// disk failed, which the node says once in its own words.
var raftLevels = map[string]slog.Level{
	"failed to heartbeat to":                           slog.LevelDebug,
	"failed to appendEntries to":                       slog.LevelDebug,
	"failed to pipeline appendEntries":                 slog.LevelDebug,
	"failed to start pipeline replication to":          slog.LevelDebug,
	"failed to make requestVote RPC":                   slog.LevelDebug,
	"failed to get log":                                slog.LevelDebug,
	"failed to commit logs":                            slog.LevelDebug,
	"failed to append to logs":                         slog.LevelDebug,
	"failed to persist vote":                           slog.LevelDebug,
	"failed to take snapshot":                          slog.LevelDebug,
	"peer has newer term, stopping replication":        slog.LevelDebug,
	"failed to contact quorum of nodes, stepping down": slog.LevelWarn,
	"Installed remote snapshot":                        slog.LevelInfo,
}

// ForRaft returns a logger for hashicorp/raft.
func (l *Logger) ForRaft() hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(raftSink{l})
	return logger
}

type raftSink struct{ *Logger }

func (s raftSink) Accept(_ string, from hclog.Level, msg string, args ...any) {
	level, listed := raftLevels[msg]
	if !listed {
		level = slog.LevelDebug
		if from >= hclog.Error {
			level = slog.LevelWarn
		}
	}
	if !s.out.Enabled(context.Background(), level) {
		return
	}
	// Raft passes live objects, which a JSON handler would walk without a lock.
	texts := make([]any, len(args))
	for i, arg := range args {
		texts[i] = text(arg)
	}
	s.log(level, "", "raft: "+msg, texts...)
}

func text(arg any) string {
	if parts, ok := arg.(hclog.Format); ok && len(parts) > 0 {
		return fmt.Sprintf(fmt.Sprint(parts[0]), parts[1:]...)
	}
	return fmt.Sprint(arg)
}

// ForGossip returns a logger for hashicorp/memberlist.
func (l *Logger) ForGossip() *log.Logger {
	return log.New(gossipSink{l}, "", 0)
}

type gossipSink struct{ *Logger }

// Write takes one line, such as "[ERR] memberlist: Failed to send ping: ...".
func (s gossipSink) Write(line []byte) (int, error) {
	tag, detail, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
	detail = strings.TrimPrefix(detail, "memberlist: ")
	level := slog.LevelDebug
	if strings.HasPrefix(tag, "[ERR") && !strings.Contains(detail, "ping") && !strings.HasPrefix(detail, "Push/Pull") {
		level = slog.LevelWarn
	}
	s.log(level, "", "gossip", "detail", detail)
	return len(line), nil
}
