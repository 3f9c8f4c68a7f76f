package directory

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/rule"
)

// columnNames are the columns of a CSV file, apart from those with attributePrefix.
var columnNames = []string{"tenant", "tier", "billing_anchor", "key", "sha256", "user", "name", "expires"}

const attributePrefix = "attributes."

var (
	// separatorDeclaration is the first line with which Excel names a file's separator.
	separatorDeclaration = regexp.MustCompile(`(?i)^"?sep=[,;\t|]"?[,;\t]*\n`)
	// roundedNumber is what a spreadsheet saves in place of a long number.
	roundedNumber = regexp.MustCompile(`^\d([.,]\d+)?E\+\d+$`)
	// totalLabel starts the row of sums that a spreadsheet may have below its table.
	totalLabel      = regexp.MustCompile(`^(Grand [Tt]otal|Totals?|TOTALS?|Sum):?$`)
	headerSeparator = strings.NewReplacer(" ", "_", "-", "_")
)

func (p *parser) readCSV(data []byte) error {
	if declaration := separatorDeclaration.Find(data); declaration != nil {
		data = data[len(declaration)-1:] // keeps the line break, so that line numbers stay right
	}
	reader := csv.NewReader(bytes.NewReader(data))
	reader.FieldsPerRecord = -1
	if index := bytes.IndexAny(data, ",;\t|"); index >= 0 && !bytes.Contains(bytes.TrimSpace(data[:index]), []byte("\n")) {
		reader.Comma = rune(data[index])
	}
	reader.TrimLeadingSpace = reader.Comma != '\t' // it would skip an empty cell between tabs
	var columns []string
	for {
		cells, err := reader.Read()
		if parseErr, ok := errors.AsType[*csv.ParseError](err); ok {
			return rule.FieldErrorf(formatLine(parseErr.StartLine), "%v", parseErr.Err)
		}
		if errors.Is(err, io.EOF) {
			break
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		line, _ := reader.FieldPos(0)
		switch {
		case strings.Join(cells, "") == "":
		case columns == nil:
			columns, err = parseHeader(cells, line)
		default:
			err = p.addCells(columns, cells, line)
		}
		if err != nil {
			return err
		}
	}
	if columns == nil {
		return rule.FieldErrorf(formatLine(1), "the file is empty: start with a header, such as tenant,tier,key")
	}
	return nil
}

// parseHeader does not quote an unknown name, because the first line of a file without a header holds a key.
func parseHeader(cells []string, line int) ([]string, error) {
	columns := make([]string, len(cells))
	isTaken := map[string]bool{}
	for i, cell := range cells {
		name := headerSeparator.Replace(strings.ToLower(cell))
		switch {
		case strings.HasPrefix(cell, strings.ToUpper(attributePrefix)):
			return nil, rule.FieldErrorf(formatLine(line), "column %d is in capitals, and an attribute's name is case-sensitive: write %s and the name as rules spell it", i+1, attributePrefix)
		case strings.HasPrefix(name, attributePrefix):
			name = attributePrefix + cell[len(attributePrefix):]
		case name != "" && !slices.Contains(columnNames, name):
			return nil, rule.FieldErrorf(formatLine(line), "column %d has an unknown name: the header takes %s and %sNAME, and no title or comment may precede it",
				i+1, strings.Join(columnNames, ", "), attributePrefix)
		}
		if name != "" && isTaken[name] {
			return nil, rule.FieldErrorf(formatLine(line), "column %d repeats the name %.100q", i+1, name)
		}
		columns[i] = name
		isTaken[name] = true
	}
	if !isTaken["tenant"] {
		return nil, rule.FieldErrorf(formatLine(line), "the header has no tenant column")
	}
	return columns, nil
}

func (p *parser) addCells(columns, cells []string, line int) error {
	var row Row
	for i, cell := range cells {
		if cell == "" {
			continue
		}
		if i >= len(columns) || columns[i] == "" {
			return rule.FieldErrorf(formatLine(line), "column %d has a value but no name in the header", i+1)
		}
		if err := row.setCell(columns[i], cell); err != nil {
			return rule.FieldErrorf(formatLine(line)+", "+columns[i], "%v", err)
		}
	}
	hasOnlyAttributes := row.Attributes != nil && row.NewKey == NewKey{Tenant: row.Tenant} && row.Tier == "" && row.BillingAnchor == ""
	if hasOnlyAttributes && totalLabel.MatchString(row.Tenant) {
		return rule.FieldErrorf(formatLine(line), "%q looks like a row of sums: remove it, or give that tenant a tier", row.Tenant)
	}
	return p.addRow(&row, line)
}

func (r *Row) setCell(column, cell string) (err error) {
	if roundedNumber.MatchString(cell) {
		return errors.New("a spreadsheet has rounded this number: format the column as text, and enter it again")
	}
	switch column {
	case "tenant":
		r.Tenant = cell
	case "tier":
		r.Tier = cell
	case "key":
		r.Key = cell
	case "sha256":
		r.SHA256 = cell
	case "user":
		r.User = cell
	case "name":
		r.Name = cell
	case "expires":
		r.Expires, err = parseTimeCell(cell)
	case "billing_anchor":
		var date time.Time
		date, err = parseTimeCell(cell)
		r.BillingAnchor = date.Format(time.DateOnly)
	default:
		if r.Attributes == nil {
			r.Attributes = map[string]string{}
		}
		r.Attributes[strings.TrimPrefix(column, attributePrefix)] = cell
	}
	return err
}

// The forms in which spreadsheets save dates and times. One without a zone is in UTC.
var (
	dateLayouts = []string{
		"2006-1-2", "2006/1/2", "2.1.2006", "2-1-2006", "1/2/2006", "2/1/2006", "1/2/06", "2/1/06",
		"2-Jan-2006", "2-Jan-06", "2 Jan 2006", "2 January 2006", "Jan 2, 2006", "January 2, 2006",
	}
	clockLayouts = []string{"", " 15:04", " 15:04:05", "T15:04:05", " 15:04:05Z07:00", " 15:04:05Z07", " 3:04 PM", " 3:04:05 PM"}
)

// parseTimeCell rejects a date such as 3/4/2031, whose meaning depends on the locale.
func parseTimeCell(cell string) (time.Time, error) {
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if parsed, err := time.Parse(layout, cell); err == nil {
			return parsed, nil
		}
	}
	var result time.Time
	for _, dateLayout := range dateLayouts {
		for _, clockLayout := range clockLayouts {
			parsed, err := time.Parse(dateLayout+clockLayout, cell)
			if err != nil {
				continue
			}
			if !result.IsZero() && !result.Equal(parsed) {
				return result, errors.New("the order of day and month is ambiguous: format the column as YYYY-MM-DD")
			}
			result = parsed
		}
	}
	if result.IsZero() {
		return result, errors.New("expected a date such as 2031-01-17, or a time such as 2031-01-17T18:00:00Z")
	}
	return result, nil
}
