package cli_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/server/servertest"
	"github.com/weir-limiter/weir/store/storetest"
)

var importedKeyCount = flag.Int("keys", 1_000_000, "the keys that BenchmarkImportTenants imports, ten for each tenant")

// writeKeyFile writes a CSV file with ten keys for each tenant. A key has at least keyLength digits.
func writeKeyFile(t testing.TB, keyCount, keyLength int) (path string) {
	var text strings.Builder
	text.WriteString("tenant,tier,key\n")
	for i := range keyCount {
		fmt.Fprintf(&text, "tenant-%07d,pro,sk_live_%0*d\n", i/10, keyLength, i)
	}
	path = filepath.Join(t.TempDir(), "tenants.csv")
	testenv.RequireNoError(t, os.WriteFile(path, []byte(text.String()), 0o600))
	return path
}

func TestImportTenants_SplitsLongRowsBySize(t *testing.T) {
	_, serverFlags := startServer(t)
	// Nine keys of 1 MB reach the size of a batch.
	expectCommand(t, 0, "tenants import "+writeKeyFile(t, 12, 1_000_000)+serverFlags,
		"tenants: 2 created", "keys: 12 created", "11 of 14 records", "14 of 14 records")
}

func TestTenants_WarnOfTierInAnotherCase(t *testing.T) {
	const expected = "warning: tier: no rule names \"Pro\", and tiers are case-sensitive: did you mean \"pro\"?\n"
	_, serverFlags := startServer(t)
	expectCommand(t, 0, "rules apply "+writeFile(t, planWithGrants)+serverFlags)
	file := writeFile(t, "tenant,tier\na,Pro\nb,Pro\nc,pro\nd,free\n")
	for _, commandLine := range []string{"tenants set acme --tier Pro", "tenants import --dry-run " + file, "tenants import " + file} {
		if actual := expectCommand(t, 0, commandLine+serverFlags).stderr; actual != expected {
			t.Errorf("weir %s: stderr = %q, expected %q", commandLine, actual, expected)
		}
	}
}

// BenchmarkImportTenants runs weir tenants import against an empty server in this process.
func BenchmarkImportTenants(b *testing.B) {
	path := writeKeyFile(b, *importedKeyCount, 32)
	for engine, createDatabase := range storetest.Engines {
		b.Run(engine, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				server := servertest.StartOn(b, storetest.Open(b, createDatabase(b)), nil)
				b.StartTimer()
				result := runCommand(b.Context(), "tenants import "+path+" --server "+server.URL+" --token "+servertest.AdminToken)
				if expected := fmt.Sprintf("keys: %d created", *importedKeyCount); !strings.Contains(result.stdout, expected) {
					b.Fatalf("output = %q, expected it to contain %q", result.stdout+result.stderr, expected)
				}
			}
		})
	}
}
