// Command bench runs Weir and other rate limiters, and prints the comparison as Markdown.
//
// Servers and Redis share one core and the load has another, so it needs Linux, two cores, taskset, chrt,
// redis-server and nginx, and traefik for the proxy table. Within a table the rows are interleaved, and each
// reports its median round.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// settings are the flags that apply to every measurement.
type settings struct {
	duration, warmUp time.Duration
	// largeKeyCount is the size of the largest key sets.
	largeKeyCount int
	// profileDir is the directory for CPU profiles of Weir, or empty.
	profileDir string
}

func main() {
	log.SetFlags(0)
	var s settings
	flag.DurationVar(&s.duration, "duration", 2*time.Second, "how long each round of a row is measured; half of it in process")
	flag.DurationVar(&s.warmUp, "warm-up", 500*time.Millisecond, "how long a server is under load before that")
	flag.IntVar(&s.largeKeyCount, "many-keys", 10_000_000, "the number of keys in the rows named \"Many keys\"")
	flag.StringVar(&s.profileDir, "profile", "", "write a CPU profile of each of Weir's rows to this `directory`")
	rounds := flag.Int("rounds", 0, "how many times each row is run (default 3 for the headline timings, else 1)")
	all := flag.Bool("all", false, "also run the tables for every entry point, algorithm and key distribution")
	rows := flag.String("rows", "", "run the rows, of all tables, whose table/name matches this `expression`")
	omitBaseline := flag.Bool("alone", false, "with -rows, leave out the first row of each table, which ratios are taken against")
	list := flag.Bool("list", false, "print the rows and stop")
	child := flag.String("child", "", "run as one of the processes under test (internal)")
	flag.Parse()

	pattern, err := regexp.Compile("(?i)" + *rows)
	if err != nil {
		log.Fatal(err)
	}
	available := buildHeadlineTables(s)
	if *all || *rows != "" {
		available = append(available, buildExtendedTables(s)...)
	}
	selected := selectTables(available, pattern, *omitBaseline)
	switch {
	case *child != "":
		err = runChild(*child, flag.Args(), s)
	case len(selected) == 0 || *rounds < 0 || s.largeKeyCount < 1:
		err = errors.New("nothing to run: -rows must match a row of -list, -rounds must be 0 or more, and -many-keys 1 or more")
	case *list:
		for _, t := range selected {
			for _, r := range t.rows {
				fmt.Println(t.id + "/" + r.name)
			}
		}
	default:
		err = runTables(selected, *rounds, s)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func selectTables(available []table, pattern *regexp.Regexp, omitBaseline bool) (selected []table) {
	for _, t := range available {
		baseline := t.rows[0]
		t.rows = slices.DeleteFunc(slices.Clone(t.rows), func(r row) bool { return !pattern.MatchString(t.id + "/" + r.name) })
		if len(t.rows) == 0 {
			continue
		}
		if !omitBaseline && t.rows[0].name != baseline.name {
			t.rows = slices.Insert(t.rows, 0, baseline)
		}
		selected = append(selected, t)
	}
	return selected
}

func runTables(selected []table, rounds int, s settings) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	h, err := newHarness(ctx, s)
	if err != nil {
		return err
	}
	defer h.close()
	fmt.Printf("%s, %s. Rounds of %s, %d requests in flight.\n", readProcessorName(), runtime.Version(), s.duration, requestsInFlight)
	var failures error
	for _, t := range selected {
		results := make([][]result, len(t.rows))
		for round := range cmp.Or(rounds, t.rounds) {
			for i, r := range t.rows {
				log.Printf("round %d: %s/%s", round+1, t.id, r.name)
				measured, err := h.runRound(t.id, r)
				if ctx.Err() != nil {
					return ctx.Err()
				} else if err != nil {
					failures = errors.Join(failures, fmt.Errorf("%s/%s: %w", t.id, r.name, err))
					continue
				}
				results[i] = append(results[i], measured)
			}
		}
		t.print(results)
	}
	return failures
}

func readProcessorName() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	if name := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); name != nil {
		return string(name[1])
	}
	return runtime.GOARCH
}
