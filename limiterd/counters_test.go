package limiterd

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

func TestLoadCounters_RenamesCorruptFile(t *testing.T) {
	data := t.TempDir()
	writeFile(t, filepath.Join(data, "counters"), "not counters")
	testclient.Post(t, startWorker(t, twoPerKey, Config{Data: data}).URL()+"/check", `{"key":"k"}`).Expect(t, 200, `"rule":"two"`)
	if text, _ := os.ReadFile(filepath.Join(data, "counters.unreadable")); string(text) != "not counters" {
		t.Errorf("renamed file = %q, expected the original content", text)
	}
}

const monthlyQuota = `{"id":"monthly","scope":"key","limit":2,"window":"month","algorithm":"fixed_window"}`

func TestRestoreCounters_QuotaSurvivesCrashWithDefaultFlags(t *testing.T) {
	t.Parallel()
	address := testenv.ReserveAddr(t)
	home := t.TempDir()
	env := []string{"HOME=" + home, "XDG_CONFIG_HOME=" + home, "WEIR_STANDALONE=true", "WEIR_LISTEN=" + address,
		"WEIR_RULES=" + writeRulesFile(t, `rules: [`+monthlyQuota+`]`)}
	startProcess := func() *testenv.Process {
		worker := testenv.StartEnv(t, env, testenv.BuildBinary(t, "limiterd"))
		testenv.WaitUntil(t, "the worker is ready", testclient.HasStatus("http://"+address+"/readyz", 200))
		return worker
	}
	worker := startProcess()
	testclient.Post(t, "http://"+address+"/check", `{"key":"k","cost":2}`).Expect(t, 200)
	spentAt := time.Now()
	testenv.WaitUntil(t, "the counters are saved", func() bool {
		saved := false
		_ = filepath.Walk(home, func(_ string, info os.FileInfo, err error) error {
			saved = saved || err == nil && info.Name() == "counters" && info.ModTime().After(spentAt.Add(time.Second))
			return nil
		})
		return saved
	})
	worker.Kill()
	startProcess()
	testclient.Post(t, "http://"+address+"/check", `{"key":"k"}`).Expect(t, 429, `"rule":"monthly"`)
}

func TestRestoreCounters_RestartWithoutServerKeepsRulesAndQuota(t *testing.T) {
	const admin, token, key = "admin-token-for-this-test", "worker-token-for-this-test", "a-raw-key-that-is-secret"
	weir, limiterd := testenv.BuildBinaries(t)
	serverAddr := testenv.ReserveAddr(t)
	address := testenv.ReserveAddr(t)
	data := t.TempDir()
	server := testenv.StartEnv(t, []string{"WEIR_ADMIN_TOKEN=" + admin, "WEIR_WORKER_TOKEN=" + token}, weir,
		"up", "--data", t.TempDir(), "--listen", serverAddr, "--check-listen", anyPort, "--rls-listen", anyPort)
	testenv.WaitUntil(t, "the server is ready", testclient.HasStatus("http://"+serverAddr+"/readyz", 200))
	testclient.Send(t, http.MethodPut, "http://"+serverAddr+"/rules/monthly", monthlyQuota, "Authorization: Bearer "+admin, "Content-Type: application/json").Expect(t, 201)
	startProcess := func() *testenv.Process {
		worker := testenv.Start(t, limiterd, "--standalone", "--server", "http://"+serverAddr, "--token", token, "--listen", address, "--data", data)
		testenv.WaitUntil(t, "the worker is ready", testclient.HasStatus("http://"+address+"/readyz", 200))
		return worker
	}
	worker := startProcess()
	testclient.Post(t, "http://"+address+"/check", `{"key":"`+key+`"}`).Expect(t, 200, `"remaining":1`)
	server.Kill()
	worker.Signal(syscall.SIGTERM)
	if err := worker.Wait(); err != nil {
		t.Fatal(err)
	}
	files, _ := filepath.Glob(filepath.Join(data, "*"))
	for _, file := range files {
		if text, _ := os.ReadFile(file); strings.Contains(string(text)+worker.Output(), key) {
			t.Errorf("the raw key is in %s or the log", file)
		}
	}
	startProcess()
	testclient.Post(t, "http://"+address+"/check", `{"key":"`+key+`"}`).Expect(t, 200, `"remaining":0`)
	testclient.Post(t, "http://"+address+"/check", `{"key":"`+key+`"}`).Expect(t, 429)
}

func TestLimitDutyCycle_DelaysOnlySlowJob(t *testing.T) {
	for jobDuration, expected := range map[time.Duration]int{100 * time.Millisecond: 30, 3 * time.Second: 4} {
		synctest.Test(t, func(t *testing.T) {
			runCount := 0
			run := limitDutyCycle(func() {
				runCount++
				time.Sleep(jobDuration)
			}, replicaSaveDelayFactor)
			for range 30 {
				run()
				time.Sleep(saveInterval)
			}
			if runCount != expected {
				t.Errorf("a job of %s ran on %d of 30 calls, expected %d", jobDuration, runCount, expected)
			}
		})
	}
}
