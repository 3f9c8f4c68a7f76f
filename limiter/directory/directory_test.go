package directory_test

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/weir-limiter/weir/limiter/directory"
	"github.com/weir-limiter/weir/rule"
)

func TestApply_AgreesWithMapAndSurvivesPaging(t *testing.T) {
	const keyCount = 40_000 // about ten in each shard
	random := rand.New(rand.NewPCG(1, 2))
	d := directory.New(rule.Secret{})
	expectedTenants := map[string]string{}
	for range 5 {
		var changes directory.Changes
		for range keyCount / 2 {
			key, tenant := strconv.Itoa(random.IntN(keyCount)), strconv.Itoa(random.IntN(1000))
			changes.Keys = append(changes.Keys, directory.Key{ID: d.ComputeKeyID(key), Tenant: tenant, User: key})
			expectedTenants[key] = tenant
		}
		for range keyCount / 10 {
			key := strconv.Itoa(random.IntN(keyCount))
			changes.DeletedKeys = append(changes.DeletedKeys, d.ComputeKeyID(key))
			delete(expectedTenants, key)
		}
		d.Apply(&changes)
	}
	copied := directory.New(d.Secret())
	for page := range d.Pages(7000) {
		copied.Apply(page)
	}
	for _, actual := range []*directory.Directory{d, copied} {
		if actual.CountKeys() != len(expectedTenants) {
			t.Errorf("CountKeys = %d, expected %d", actual.CountKeys(), len(expectedTenants))
		}
		for i := range keyCount {
			key := strconv.Itoa(i)
			if tenant, user := actual.FindOwner(key, 0); tenant != expectedTenants[key] || tenant != "" && user != key {
				t.Fatalf("FindOwner(%s) = %q, %q; expected %q, %q", key, tenant, user, expectedTenants[key], key)
			}
		}
	}
}

func TestAdd_SHA256RegistersSameKey(t *testing.T) {
	d := directory.New(rule.NewSecret())
	err := d.Add(directory.Records{Keys: []directory.NewKey{{SHA256: fmt.Sprintf("%X", sha256.Sum256([]byte("sk_1"))), Tenant: "acme"}}})
	if tenant, _ := d.FindOwner("sk_1", 0); err != nil || tenant != "acme" {
		t.Errorf("tenant = %q, error %v; expected acme", tenant, err)
	}
}

func TestComputeKeyID_IsStable(t *testing.T) {
	const expected = "key_5119f935b907fcdce53a90a955f1037e" // stored in databases and data directories
	if actual := directory.New(rule.SecretFrom("phrase")).ComputeKeyID("sk_1").String(); actual != expected {
		t.Errorf("ID = %s, expected %s", actual, expected)
	}
}
