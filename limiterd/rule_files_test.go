package limiterd

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

func TestWatchRuleFiles_AppliesOnlyValidEdits(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "log")
	w := startWorker(t, twoPerKey, Config{Logger: newFileLogger(t, log)})
	check := w.URL() + "/check"
	testclient.Post(t, check, `{"key":"k","cost":2}`).Expect(t, 200)

	writeFile(t, w.config.Rules[0], `rules: [{id: two, scope: key, limit: many}]`)
	testenv.WaitUntil(t, "the invalid file is reported", func() bool {
		text, _ := os.ReadFile(log)
		return strings.Contains(string(text), "not applied")
	})
	testclient.Post(t, check, `{"key":"k"}`).Expect(t, 429)

	writeFile(t, w.config.Rules[0], strings.Replace(twoPerKey, "limit: 2", "limit: 3", 1))
	testenv.WaitUntil(t, "the limit is raised", func() bool { return testclient.Post(t, check, `{"key":"k"}`).Status == 200 })
	testclient.Post(t, check, `{"key":"k"}`).Expect(t, 429)
}
