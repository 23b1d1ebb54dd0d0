// This program wrote log.gz and hashes.txt. It compiles only with the first release, commit
// c112a93d7e08c0e02ee385d75d4864d68e1c0627: copy it into an empty folder of that checkout, and
// go run it there. Never write the two files with later code, whose replay they are to check.
package main

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/internal/policy"
	"github.com/quorate/quorate/quota"
)

const (
	entries   = 1500
	hashEvery = 25
)

// source takes the window of the pool gpt, and the rules of the pool team.
const source = `
pools:
  org: {limits: {tpd: 3M, usd_per_day: 6, usd_per_month: 500}, timezone: UTC, critical_reserve: 10%%}
  gpt: {parent: org, limits: {rpm: 90, tpm: 40k, concurrency: 14}, window: %s, headroom: 10%%}
  team: {limits: {tph: 400k, usd_per_hour: 1}, timezone: UTC, rules: %s}
targets:
  gpt: {provider: openai, pools: [gpt], region: us, price: {input: 2.5, cached_input: 1.25, output: 10}, max_call: 90s}
  claude:
    provider: anthropic
    match: ["claude-*"]
    limits: {rpm: 60, itpm: 30k, otpm: 9k}
    price: {input: 3, output: 15, cached_input: 0.3, cache_write: 3.75, cache_write_1h: 6}
    adaptive_concurrency: {initial: 5, max: 12}
    breaker: {failures: 2, cooldown: 5s}
    api_key_env: ONE
  spare: {extends: claude, match: [], region: eu, window: sliding, api_key_env: TWO}
  gemini: {provider: gemini, limits: {rpm: 40, tpm: 25k, rpd: 5000}, timezone: UTC, price: {input: 1, output: 4}}
  bedrock: {provider: bedrock, limits: {tpm: 60k}, price: {input: 3, output: 15}}
  groq: {provider: groq, limits: {rps: 2, tpm: 12k}}
routes:
  smart: {tiers: [[gpt, claude, spare], [gemini, bedrock]], weights: {tokens: 0.5, requests: 0.2, cost: 0.2, latency: 0.3}}
  claudes: {tiers: [[claude, spare]]}
agents:
  planner:
    priority: critical
    shares: {gpt: {guaranteed: {rpm: 20, tpm: 9k, concurrency: 3}, burst: {tpm: 25k}}}
  coder:
    priority: high
    calibrate: true
    shares: {gpt: {guaranteed: {tpm: 6k, concurrency: 4}, lend: 50%%}}
  "research-*": {priority: low, pools: [team], run_limits: {usd: 0.4, tokens: 60k}}
`

var (
	random  = rand.New(rand.NewPCG(1, 2))
	granted []quota.Op
	marks   []quota.Mark
	serial  int
)

func oneOf[T any](options ...T) T { return options[random.IntN(len(options))] }

func chance(oneIn int) bool { return random.IntN(oneIn) == 0 }

func nextID() string {
	serial++
	return fmt.Sprint("c", serial)
}

func reserve() quota.Op {
	output := random.Int64N(500)
	r := &quota.Request{
		Agent:       oneOf("planner", "coder", "coder", "research-1", "research-2"),
		Route:       oneOf("smart", "smart", "smart", "claudes", "gpt", "gpt", "claude-opus", "groq", "bedrock"),
		InputTokens: new(random.Int64N(oneOf[int64](1500, 1500, 9000))), OutputTokens: output, Start: chance(2),
		TTL:     oneOf(0, 2*quota.Second, 10*quota.Minute),
		Session: oneOf("", "", "s1", "s2", "s3"), Region: oneOf("", "", "", "", "", "", "eu"), MaxTier: oneOf(0, 0, 0, 1),
	}
	r.Pin = r.Session != "" && chance(4)
	if chance(2) {
		r.MaxOutputTokens = new(output + random.Int64N(900))
	}
	if strings.HasPrefix(r.Agent, "research") {
		r.Run = fmt.Sprint("run", serial/150)
	}
	if chance(3) {
		r.Format, r.MaxOutputTokens = oneOf(quota.Anthropic, quota.OpenAI), new(output+800)
		r.Relay = &quota.Relay{OpenEnded: chance(3), Exclude: oneOf(nil, nil, []string{"claude"})}
		if len(marks) > 0 && chance(3) {
			r.Relay.Follows, r.Relay.Continues = []quota.Mark{oneOf(marks...)}, chance(2)
		}
	}
	op := quota.Op{Verb: quota.Reserve, ID: nextID(), Request: r, Waited: oneOf[quota.Millis](0, 0, 700)}
	if chance(12) {
		op.Behind = &quota.Behind{Limits: []quota.LimitID{{Pool: "gpt", Kind: quota.TPM}}, Position: 2}
	}
	return op
}

func reply() *quota.Reply {
	r := &quota.Reply{Class: quota.ClassOK}
	switch {
	case chance(25):
		r.Class, r.Wait = quota.ClassRateLimited, quota.Millis(random.IntN(3000))
	case chance(15):
		r.Class = oneOf(quota.ClassServerError, quota.ClassOverloaded)
	case chance(150):
		r.Class = oneOf(quota.ClassAuth, quota.ClassQuotaExhausted)
	}
	if chance(2) {
		limit := oneOf[int64](40_000, 40_000, 30_000)
		r.Gauges = []quota.Gauge{{
			Kind: oneOf(quota.TPM, quota.ITPM), Limit: limit, Remaining: limit - random.Int64N(limit*2/3), Rounding: oneOf[int64](0, 500),
		}}
	}
	return r
}

func report() *quota.Report {
	if chance(10) {
		return oneOf(nil, &quota.Report{Failure: quota.NotSent}, &quota.Report{Failure: quota.Unreachable})
	}
	input := random.Int64N(2500)
	cached := random.Int64N(input + 1)
	written := random.Int64N(input - cached + 1)
	r := &quota.Report{
		InputTokens: &input, OutputTokens: new(random.Int64N(600)), CachedInputTokens: cached,
		CacheWriteTokens: written, CacheWrite1hTokens: oneOf(0, written), Reply: reply(),
	}
	if r.Reply.Class != quota.ClassOK {
		return &quota.Report{Failure: quota.ErrorReply, Reply: r.Reply}
	}
	if chance(12) {
		r.Failure, r.Reply = oneOf(quota.Timeout, quota.Cancelled, quota.Connection), nil
	}
	return r
}

// operation is a new reserve, a repeated one, or a step of a call that was granted lately.
func operation() quota.Op {
	if len(granted) == 0 || random.IntN(10) < 4 {
		return reserve()
	}
	past := granted[len(granted)-1-random.IntN(min(len(granted), oneOf(4, 4, 4, 40)))]
	op := quota.Op{ID: past.ID, Verb: oneOf(quota.Start, quota.Extend, quota.Release, quota.Settle, quota.Settle, quota.Settle)}
	switch {
	case chance(30):
		return past
	case chance(60):
		return quota.Op{Verb: quota.Release, ID: nextID()}
	case op.Verb == quota.Start && chance(2):
		op.Spender = &quota.Spender{Agent: past.Request.Agent, Format: quota.OpenAI, Token: random.Uint64(), Lease: quota.Minute}
	case op.Verb == quota.Extend:
		op.TTL = oneOf(0, 20*quota.Second)
	case op.Verb == quota.Settle:
		op.Report = report()
		if chance(3) {
			op.Marks = []quota.Mark{quota.Mark(random.Uint64())}
			marks = append(marks, op.Marks...)
		}
	}
	return op
}

func batch() fsm.Command {
	if chance(15) {
		first, second := reserve(), reserve()
		second.Request.Agent, second.Request.Run = first.Request.Agent, first.Request.Run
		first.Request.Start, second.Request.Start = false, false
		return fsm.Command{Batch: &quota.Batch{Atomic: true, Ops: []quota.Op{first, second}}}
	}
	b := new(quota.Batch)
	for range 1 + random.IntN(4) {
		b.Ops = append(b.Ops, operation())
	}
	return fsm.Command{Batch: b}
}

func policyChange() fsm.Command {
	text := fmt.Sprintf(source, oneOf("sliding", "sliding", "bucket"), oneOf("plain", "anthropic"))
	file, err := policy.Parse("policy.yaml", []byte(text))
	must(err)
	return fsm.Command{Policy: &fsm.PolicyChange{ID: nextID(), By: "ops", Why: "a trial", Source: text, Policy: file.Policy}}
}

func order() fsm.Command {
	scope := oneOf(quota.Scope{Kind: quota.Everything}, quota.Scope{Kind: quota.AgentScope, Name: "research-*"},
		quota.Scope{Kind: quota.TargetScope, Name: "claude"}, quota.Scope{Kind: quota.PoolScope, Name: "gpt"})
	key := fmt.Sprint("key", random.IntN(4))
	o := oneOf(
		fsm.Order{Pause: &quota.Pause{Scope: scope, For: 2500}},
		fsm.Order{Pause: &quota.Pause{Scope: quota.Scope{Kind: quota.RunScope, Name: nextID()}}},
		fsm.Order{Resume: &scope},
		fsm.Order{Adjust: &quota.Adjustment{Pool: "org", Kind: oneOf(quota.TPD, quota.USDPerMonth), By: oneOf[int64](-500, 70_000)}},
		fsm.Order{AddKey: &fsm.Key{ID: key, Hash: []byte(key), Role: fsm.Agent, Agent: oneOf("coder", "")}},
		fsm.Order{RevokeKey: key},
		fsm.Order{Note: "removed the member n4"},
	)
	o.ID, o.By, o.Why = nextID(), "ops", oneOf("", "an incident")
	return fsm.Command{Order: &o}
}

func reallocation() fsm.Command {
	kind, unit := quota.TPM, int64(1000)
	if chance(3) {
		kind, unit = quota.Concurrency, 1
	}
	r := &fsm.Reallocation{Limit: quota.LimitID{Pool: "gpt", Kind: kind}, Term: 2, Reason: "no call is kept out any more"}
	if !chance(4) {
		r.Reason = "demand changed"
		for _, profile := range []string{"coder", "planner", "research-*"} {
			amount := unit * (1 + random.Int64N(4)) * min(unit, 3)
			r.Allowances = append(r.Allowances, quota.Allowance{Profile: profile, Amount: amount, Next: oneOf(0, unit)})
			r.Demands = append(r.Demands, 2*amount)
		}
	}
	return fsm.Command{Reallocation: r}
}

func commands(index uint64) []fsm.Command {
	switch {
	case index == 1 || chance(150):
		return []fsm.Command{{Election: &fsm.Election{Term: 2, Leader: "n1"}}, policyChange()}
	case chance(20):
		return []fsm.Command{order(), batch()}
	case chance(30):
		return []fsm.Command{reallocation(), {Pressure: &fsm.Pressure{Pool: "gpt", On: chance(2), Waiting: 7}}}
	default:
		return []fsm.Command{batch()}
	}
}

func calendar(t time.Time) quota.Calendar {
	period := func(from, until time.Time) quota.Period {
		return quota.Period{From: quota.Instant(from.UnixMilli()), Until: quota.Instant(until.UnixMilli())}
	}
	hour, day := t.Truncate(time.Hour), t.Truncate(24*time.Hour)
	month := day.AddDate(0, 0, 1-t.Day())
	return quota.Calendar{
		Zone: "UTC", Hour: period(hour, hour.Add(time.Hour)),
		Day: period(day, day.AddDate(0, 0, 1)), Month: period(month, month.AddDate(0, 1, 0)),
	}
}

func main() {
	var log, hashes bytes.Buffer
	machine, packed := fsm.New(), gzip.NewWriter(&log)
	now, answers := time.Date(2027, 1, 31, 23, 55, 0, 0, time.UTC), map[string]int{}
	for index := uint64(1); index <= entries; index++ {
		before := now
		now = now.Add(time.Duration(random.IntN(oneOf(50, 500, 500, 3000))) * time.Millisecond)
		if index == 2*entries/3 {
			now = now.Add(25 * time.Hour) // Calls that stayed unknown settle themselves.
		}
		entry := fsm.Entry{Now: quota.Instant(now.UnixMilli()), Commands: commands(index)}
		if entry.Commands[0].Election != nil || !before.Truncate(time.Hour).Equal(now.Truncate(time.Hour)) {
			entry.Calendars = []quota.Calendar{calendar(now)}
		}
		data := entry.Encode()
		_, err := packed.Write(append(binary.AppendUvarint(nil, uint64(len(data))), data...))
		must(err)
		for i, outcome := range machine.Apply(&raft.Log{Index: index, Data: data}).(*fsm.Applied).Outcomes {
			for j, result := range outcome.Results {
				op := entry.Commands[i].Batch.Ops[j]
				if result.Refusal != nil {
					answers[string(result.Refusal.Code)]++
					continue
				}
				answers[string(result.Reservation.State)+" "+result.Reservation.Target]++
				if result.Fact.Granted {
					granted = append(granted, op)
				}
			}
		}
		if index%hashEvery == 0 {
			digest := xxhash.New()
			must(machine.Backup().Write(digest))
			fmt.Fprintf(&hashes, "%d %016x\n", index, digest.Sum64())
		}
	}
	must(packed.Close())
	must(os.WriteFile("log.gz", log.Bytes(), 0o644))
	must(os.WriteFile("hashes.txt", hashes.Bytes(), 0o644))
	fmt.Println(answers)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
