package limiterd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/weir-limiter/weir/internal/fileutil"
	"github.com/weir-limiter/weir/internal/periodic"
	"github.com/weir-limiter/weir/limiter/directory"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
)

// ruleFilePollInterval applies an edit within a second: one poll sees the change, and the next that it is complete.
const ruleFilePollInterval = 500 * time.Millisecond

// watchRuleFiles watches --directory and --rules.
func (w *Worker) watchRuleFiles() error {
	if w.config.Directory != "" {
		if err := w.watchFiles([]string{w.config.Directory}, w.loadDirectoryFile); err != nil {
			return err
		}
	}
	return w.watchFiles(w.config.Rules, w.loadRuleFiles)
}

// watchFiles calls load now, and again whenever the files have changed and are then the same for two
// polls, so that a partly written file is not read. A failed reload is logged and changes nothing.
func (w *Worker) watchFiles(paths []string, load func() error) error {
	loadedFingerprint := fileutil.Fingerprint(paths...)
	lastFingerprint := loadedFingerprint
	reloadIfChanged := func() {
		fingerprint := fileutil.Fingerprint(paths...)
		isStable := fingerprint == lastFingerprint
		lastFingerprint = fingerprint
		if !isStable || fingerprint == loadedFingerprint {
			return
		}
		loadedFingerprint = fingerprint
		if err := load(); err != nil {
			w.log.Error("the change was not applied", "files", paths, "error", err)
			return
		}
		w.log.Info("reloaded", "files", paths)
	}
	w.backgroundTasks = append(w.backgroundTasks, func(ctx context.Context) { periodic.Run(ctx, ruleFilePollInterval, reloadIfChanged) })
	return load()
}

func (w *Worker) loadDirectoryFile() error {
	file, err := os.Open(w.config.Directory)
	if err != nil {
		return err
	}
	loaded := directory.New(rule.NewSecret())
	defer file.Close()
	records, err := directory.Read(file)
	if err == nil {
		err = loaded.Add(records)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", w.config.Directory, err)
	}
	w.limiter.SetDirectory(loaded)
	return nil
}

func (w *Worker) loadRuleFiles() error {
	rules, err := rulefile.ReadFiles(w.config.Rules...)
	if err != nil {
		return err
	}
	return w.limiter.SetRules(rules...)
}

// loadOrCreateSecret returns the fleet secret of a worker without a server. Counter ids derive from it, so a
// random one is saved beside the counters.
func (w *Worker) loadOrCreateSecret() (rule.Secret, error) {
	if w.config.Secret != "" {
		return rule.SecretFrom(w.config.Secret), nil
	}
	secret := rule.NewSecret()
	if w.config.Data == "" {
		return secret, nil
	}
	path := filepath.Join(w.config.Data, "secret")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		text, _ = secret.MarshalText()
		err = fileutil.WriteBytesAtomic(path, text)
	}
	if err == nil {
		err = secret.UnmarshalText(text)
	}
	if err != nil {
		return secret, fmt.Errorf("%s: %w", path, err)
	}
	return secret, nil
}
