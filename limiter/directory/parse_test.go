package directory_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/weir-limiter/weir/limiter/directory"
	"github.com/weir-limiter/weir/rule"
)

const cleanCSV = `tenant,tier,billing_anchor,attributes.segment,key,name,expires
café,pro,2031-01-17,smb,sk_1,web,2031-12-31
café,,,,sk_2,,
beta,,,,,,
`

func TestParse_SpreadsheetFormsEqualCleanCSV(t *testing.T) {
	expected := directory.Records{
		Tenants: []directory.Tenant{{ID: "café", Tier: "pro", BillingAnchor: "2031-01-17", Attributes: map[string]string{"segment": "smb"}}, {ID: "beta"}},
		Keys:    []directory.NewKey{{Key: "sk_1", Tenant: "café", Name: "web", Expires: time.Date(2031, 12, 31, 0, 0, 0, 0, time.UTC)}, {Key: "sk_2", Tenant: "café"}},
	}
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanCSV) }
	utf16Text, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(replace(",", "\t", "\n", "\r\n"))
	windowsText, _ := charmap.Windows1252.NewEncoder().String(cleanCSV)
	for name, text := range map[string]string{
		"clean":            cleanCSV,
		"BOM and CRLF":     "\uFEFF" + replace("\n", "\r\n"),
		"CR":               replace("\n", "\r"),
		"UTF-16 with tabs": utf16Text,
		"Windows-1252":     windowsText,
		"German":           "sep=;\n" + replace(",", ";", "2031-01-17", "17.01.2031", "2031-12-31", "31.12.2031 00:00"),
		"American dates":   replace("2031-01-17", "1/17/31", "2031-12-31", "12/31/2031 12:00 AM"),
		"month names":      replace("2031-01-17", `"Jan 17, 2031"`, "2031-12-31", "31 December 2031"),
		"JSON Lines from SQL": `{"tenant":"café","tier":"pro","billing_anchor":"2031-01-17","attributes":{"segment":"smb"},"key":"sk_1","name":"web","expires":"2031-12-31 00:00:00Z"}` +
			"\n" + `{"tenant":"café","key":"sk_2","expires":null}` + "\n" + `{"tenant":"beta"}`,
		"quotes and spaces":      replace("café", `"café "`, ",", ", ", "billing_anchor", "Billing Anchor"),
		"empty rows and columns": ",,,\n" + replace("\n", ",,\n") + ",,,,,,,,\n\n",
		"repeated row":           cleanCSV + "café,pro,,,sk_2",
		"JSON Lines": `{"tenant":"café","tier":"pro","billing_anchor":"2031-01-17","attributes":{"segment":"smb"},"key":"sk_1","name":"web","expires":"2031-12-31T00:00:00Z"}` +
			"\r\n\n" + `{"tenant":"café","key":"sk_2"}` + "\n" + `{"tenant":"beta","tier":null}`,
	} {
		if actual, err := directory.Parse([]byte(text)); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s: Parse = %+v, %v; expected %+v", name, actual, err, expected)
		}
	}
}

func TestParse_NamesInvalidLineAndNeverAKey(t *testing.T) {
	for text, expected := range map[string]string{
		"":                                          "line 1: the file is empty",
		"acme,sk_secret\n":                          "line 1: column 1 has an unknown name",
		"key\nsk_secret\n":                          "line 1: the header has no tenant column",
		"tenant,key\n\n,sk_secret\n":                "line 3, tenant: missing",
		"tenant\nacme,sk_secret\n":                  "line 2: column 2 has a value but no name",
		"sep=;\ntenant;sha256\na;sk_secret\n":       "line 3, sha256: expected 64 hex digits",
		"tenant,key\na,sk_secret\nb,sk_secret\n":    "line 3, key: line 2 has the same key",
		"tenant,tier\na,free\na,pro\n":              "line 3, tenant: an earlier line",
		"tenant,billing_anchor\na,3/4/2031\n":       "line 2, billing_anchor: the order of day and month is ambiguous",
		"tenant,billing_anchor\na,2031-02-30\n":     "line 2, billing_anchor: expected a date",
		"tenant\n1.23457E+15\n":                     "line 2, tenant: a spreadsheet has rounded",
		"tenant,key\na,\"sk_secret\nb,c\n":          "line 2: extraneous or missing",
		"tenant,user\na,bob\n":                      "line 2, key: give either key or sha256",
		"tenant,attributes.tier\na,b\n":             "line 2, attributes.tier: is a built-in attribute",
		`{"tenant":"a"}` + "\n" + `{"sk_secret":1}`: "line 2: has an unknown field",
		"tenant,attributes.seats\na,1\nTotal,1\n":   `line 3: "Total" looks like a row of sums`,
		"TENANT,ATTRIBUTES.SEATS\n":                 "line 1: column 2 is in capitals",
		`[{"tenant":"a","key":"sk_secret"}]`:        "line 1: a JSON array is not supported",
		`{"tenant":"a","expires":"sk_secret"}`:      "line 1: expires: expected a time",
		`{"tenant":"a","expires":1}`:                "line 1: expires: expected a time",
		`{"tenant":"a","key":sk_secret}`:            "line 1: expected one JSON object",
	} {
		_, err := directory.Parse([]byte(text))
		if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "sk_secret") {
			t.Errorf("Parse(%q) error = %v, expected %q", text, err, expected)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(cleanCSV))
	f.Add([]byte(`{"tenant":"a","key":"k","attributes":{"b":"c"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		records, err := directory.Parse(data)
		if err != nil {
			return
		}
		d := directory.New(rule.Secret{})
		if err := d.Add(records); err != nil || d.CountTenants() != len(records.Tenants) || d.CountKeys() != len(records.Keys) {
			t.Errorf("Add of %+v stored %d tenants and %d keys, error %v", records, d.CountTenants(), d.CountKeys(), err)
		}
	})
}
