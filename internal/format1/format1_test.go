package format1

import (
	"crypto/sha256"
	"encoding/hex"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"github.com/quorate/quorate/quota"
)

// fill gives every field that travels a value of its own, so that one which a layout forgets shows.
func fill(v reflect.Value, random *rand.Rand) {
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Tag.Get("msgpack") != "-" {
				fill(value, random)
			}
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), random)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0), random)
		fill(v.Index(1), random)
	case reflect.String:
		v.SetString(strconv.Itoa(random.Int()))
	case reflect.Bool:
		v.SetBool(random.IntN(2) == 0)
	case reflect.Int, reflect.Int64:
		v.SetInt(int64(random.Uint64()) >> random.IntN(64))
	default:
		v.SetUint(random.Uint64() >> random.IntN(64))
	}
}

func checkLayout[T any](t *testing.T, layout Layout[T]) {
	t.Helper()
	for seed := range uint64(20) {
		var sent, read T
		if seed > 0 {
			fill(reflect.ValueOf(&sent).Elem(), rand.New(rand.NewPCG(seed, 0)))
		}
		data := Append(nil, &sent, layout)
		if err := Decode(data, &read, layout); err != nil || !reflect.DeepEqual(sent, read) {
			t.Fatalf("seed %d: sent %+v and read %+v, %v", seed, sent, read, err)
		}
		for cut := range data {
			if Decode(data[:cut], new(T), layout) == nil {
				t.Fatalf("seed %d: %d of %d bytes read as a whole value", seed, cut, len(data))
			}
		}
		if Decode(append(data, 0), new(T), layout) == nil {
			t.Fatalf("seed %d: a byte after the value went unnoticed", seed)
		}
	}
}

func TestEveryFieldTravelsAndOnlyWholeValuesAreRead(t *testing.T) {
	checkLayout(t, Batch)
	checkLayout(t, Result)
}

func TestTheStoredLayoutOfABatchStays(t *testing.T) {
	var batch quota.Batch
	fill(reflect.ValueOf(&batch).Elem(), rand.New(rand.NewPCG(1, 0)))
	const want = "cae55afa0cc6ca01"
	if sum := sha256.Sum256(Append(nil, &batch, Batch)); hex.EncodeToString(sum[:8]) != want {
		t.Errorf("the layout now hashes to %x: logs that hold the old one could no longer be read", sum[:8])
	}
}

func TestBadBytesAreRefused(t *testing.T) {
	for name, data := range map[string]string{
		"a flag of 2":            "0200",
		"a billion operations":   "008094ebdc03",
		"a verb beyond its byte": "00018002000000000000000000",
	} {
		raw, _ := hex.DecodeString(data)
		if Decode(raw, new(quota.Batch), Batch) == nil {
			t.Errorf("%s was read", name)
		}
	}
}
