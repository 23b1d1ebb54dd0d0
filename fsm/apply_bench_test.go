package fsm

import (
	"fmt"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/quota"
)

// BenchmarkWholeCall measures what a reserve and its settle cost each node, on five limits in two pools.
func BenchmarkWholeCall(b *testing.B) {
	for _, version := range []int{quota.FirstVersion, quota.NewestVersion} {
		b.Run(fmt.Sprint("version ", version), func(b *testing.B) { wholeCalls(b, version) })
	}
}

func wholeCalls(b *testing.B, version int) {
	const batch = 512
	limit := func(kind quota.Kind, meter quota.Meter) quota.Limit {
		return quota.Limit{Kind: kind, Meter: meter, Amount: quota.MaxCount, Stated: quota.MaxCount}
	}
	change := policyChange("first", quota.MaxCount)
	policy := &change.Policy.Policy
	org := policy.Pools[0]
	org.Name, org.Limits = "org", []quota.Limit{limit(quota.TPH, quota.MeterSliding), limit(quota.RPH, quota.MeterSliding)}
	policy.Pools[0].Parent = "org"
	policy.Pools[0].Limits = []quota.Limit{limit(quota.RPM, quota.MeterBucket), limit(quota.TPM, quota.MeterBucket), limit(quota.Concurrency, quota.MeterSlots)}
	policy.Pools = append(policy.Pools, org)
	m := New()
	if refusal := applyAt(b, m, version, change)[0].Refusal; refusal != nil {
		b.Fatal(refusal)
	}

	b.ReportAllocs()
	for n := 0; n < b.N; n += batch {
		b.StopTimer()
		var reserves, settles quota.Batch
		for i := range batch {
			id := fmt.Sprint("call-", n+i)
			reserves.Ops = append(reserves.Ops, reserve(id).Batch.Ops...)
			settles.Ops = append(settles.Ops, quota.Op{Verb: quota.Settle, ID: id, Report: &quota.Report{InputTokens: new(int64(8))}})
		}
		entry := Entry{Now: m.state.Ledger.Now().Add(10), Commands: []Command{{Batch: &reserves}, {Batch: &settles}}}
		log := &raft.Log{Index: m.state.Ledger.Index() + 1, Data: entry.Encode(version)}
		b.StartTimer()
		if refusal := m.Apply(log).(*Applied).Outcomes[1].Results[0].Refusal; refusal != nil {
			b.Fatal(refusal)
		}
	}
}
