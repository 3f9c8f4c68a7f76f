package usage

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/weir-limiter/weir/server/model"
)

// maxConcurrentExports leaves most of the connection pool free: a slow download holds a database connection.
const maxConcurrentExports = 3

// WriteCSV writes every row that query selects, ignoring its Limit and Offset. For an invalid query it writes nothing.
func (r *Reader) WriteCSV(ctx context.Context, w io.Writer, query model.UsageQuery) error {
	storeQuery, err := buildStoreQuery(query, time.Now())
	if err != nil {
		return err
	}
	select {
	case r.exportSlots <- struct{}{}:
		defer func() { <-r.exportSlots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := r.compactor.RollUp(ctx); err != nil {
		return err
	}
	buffered := bufio.NewWriter(w)
	// Write errors are sticky: the last write of each row, and Flush, return the first.
	if query.WithBOM {
		fmt.Fprint(buffered, "\uFEFF")
	}
	hasHourColumn := storeQuery.Step != 0
	if hasHourColumn {
		fmt.Fprint(buffered, "hour,")
	}
	fmt.Fprint(buffered, "tenant,rule,region,")
	if query.Split {
		fmt.Fprint(buffered, "attributes,unit,")
	}
	fmt.Fprint(buffered, "cost\r\n")
	err = r.scanRows(ctx, storeQuery, func(row model.Usage) error {
		if hasHourColumn {
			fmt.Fprint(buffered, row.Hour.Format(time.RFC3339), ",")
		}
		fmt.Fprintf(buffered, "%s,%s,%s,", escapeCell(row.Tenant), escapeCell(row.Rule), escapeCell(row.Region))
		if query.Split {
			fmt.Fprintf(buffered, "%s,%s,", escapeCell(row.Attributes), escapeCell(row.Unit))
		}
		_, err := fmt.Fprintf(buffered, "%d\r\n", row.Cost)
		return err
	})
	if err != nil {
		return err
	}
	return buffered.Flush()
}

// escapeCell prefixes an apostrophe to text that a spreadsheet would evaluate as a formula. Text that starts with
// an apostrophe also gets one, so the escaping is reversible. The cell is always quoted, because spreadsheets in
// some locales split at semicolons.
func escapeCell(text string) string {
	firstRune, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(text, unicode.IsSpace))
	if strings.ContainsRune("=+-@'＝＋－＠", firstRune) || strings.IndexAny(text, "\t\r\n") == 0 {
		text = "'" + text
	}
	return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
}
