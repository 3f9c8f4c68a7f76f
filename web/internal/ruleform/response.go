package ruleform

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-limiter/weir/rule"
)

const responseHeaderList = "response.headers"

func (f Form) setResponse(response *rule.Response) {
	if response == nil {
		return
	}
	if response.Status != 0 {
		f.Set("response.status", strconv.Itoa(response.Status))
	}
	f.Set("response.content_type", response.ContentType)
	f.Set("response.body", response.Body)
	for _, name := range slices.Sorted(maps.Keys(response.Headers)) {
		f.addRow(responseHeaderList, name, response.Headers[name])
	}
}

func (p *parser) parseResponse() *rule.Response {
	response := rule.Response{Status: int(p.parseOptionalCount("response.status")), ContentType: p.getText("response.content_type")}
	if body := p.Get("response.body"); strings.TrimSpace(body) != "" {
		response.Body = NormalizeNewlines(body)
	}
	for i, row := range p.Rows(responseHeaderList) {
		if _, isDuplicate := response.Headers[row.Left]; isDuplicate {
			p.addError(FormatRowField(responseHeaderList, i), fmt.Errorf("%s is given twice", row.Left))
		}
		if response.Headers == nil {
			response.Headers = map[string]string{}
		}
		response.Headers[row.Left] = row.Right
	}
	if response.Status == 0 && response.Headers == nil && response.ContentType == "" && response.Body == "" {
		return nil
	}
	return &response
}
