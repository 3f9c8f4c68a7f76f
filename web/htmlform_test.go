package web

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/html"

	"github.com/weir-limiter/weir/internal/testenv"
)

// testForm is a form as a browser would submit it. A stale tab is a testForm that was loaded earlier.
type testForm struct {
	client testClient
	action string
	values url.Values
}

// loadForm requests the page at pageURL, and returns its first form with a button labeled buttonLabel.
func (c testClient) loadForm(pageURL, buttonLabel string) testForm {
	c.t.Helper()
	return c.findForm(c.expect(http.StatusOK, "GET "+pageURL, ""), buttonLabel)
}

func (c testClient) findForm(page testResponse, buttonLabel string) testForm {
	c.t.Helper()
	document, err := html.Parse(strings.NewReader(page.body))
	if err != nil {
		c.t.Fatal(err)
	}
	for node := range document.Descendants() {
		if node.Data != "form" {
			continue
		}
		if values, button := collectFormValues(node, buttonLabel); button != nil {
			formAction, _ := findAttribute(node, "action")
			buttonAction, _ := findAttribute(button, "formaction")
			return testForm{c, cmp.Or(buttonAction, formAction), values}
		}
	}
	c.t.Fatalf("expected a form with the button %q in\n%s", buttonLabel, page.mainText())
	return testForm{}
}

func collectFormValues(form *html.Node, buttonLabel string) (values url.Values, button *html.Node) {
	values = url.Values{}
	for node := range form.Descendants() {
		name, _ := findAttribute(node, "name")
		value, _ := findAttribute(node, "value")
		switch {
		case node.Type != html.ElementNode:
		case node.Data == "button" && collectText(node) == buttonLabel:
			button = node
			values.Add(name, value)
		case node.Data == "input":
			values.Add(name, value)
		case node.Data == "textarea":
			values.Add(name, strings.ReplaceAll(cmp.Or(node.FirstChild, &html.Node{}).Data, "\n", "\r\n"))
		case node.Data == "select":
			values.Add(name, findSelectedValue(node))
		}
	}
	values.Del("")
	return values, button
}

func findSelectedValue(selectNode *html.Node) string {
	var options []string
	for option := range selectNode.ChildNodes() {
		value, isOption := findAttribute(option, "value")
		if _, isSelected := findAttribute(option, "selected"); isSelected {
			return value
		}
		if isOption {
			options = append(options, value)
		}
	}
	return options[0]
}

func findAttribute(node *html.Node, name string) (value string, exists bool) {
	for _, attribute := range node.Attr {
		if attribute.Key == name {
			return attribute.Val, true
		}
	}
	return "", false
}

// collectText returns the text of node, with a single space between words and between elements.
func collectText(node *html.Node) string {
	var words []string
	for descendant := range node.Descendants() {
		if descendant.Type == html.TextNode {
			words = append(words, strings.Fields(descendant.Data)...)
		}
	}
	return strings.Join(words, " ")
}

// set replaces fields. params alternate between names and values.
func (f testForm) set(params ...string) testForm {
	f.values = f.values.Clone()
	for i := 0; i < len(params); i += 2 {
		f.values.Set(params[i], params[i+1])
	}
	return f
}

// submit posts the form, follows redirects, and fails the test unless the final page has status and its text
// contains each of texts.
func (f testForm) submit(status int, texts ...string) testResponse {
	f.client.t.Helper()
	response := f.client.send("POST "+f.action, f.values.Encode())
	for response.status == http.StatusSeeOther {
		response = f.client.send("GET "+response.header.Get("Location"), "")
	}
	if response.status != status {
		f.client.t.Fatalf("POST %s: status = %d, expected %d\n%s", f.action, response.status, status, response.mainText())
	}
	f.client.expectText(response, texts...)
	return response
}

// mainText returns the text of the page's main element.
func (r testResponse) mainText() string {
	document, _ := html.Parse(strings.NewReader(r.body[max(strings.Index(r.body, "<main"), 0):])) // A string reader cannot fail.
	return collectText(document)
}

func (c testClient) expectText(page testResponse, texts ...string) {
	c.t.Helper()
	for _, text := range texts {
		if actual := page.mainText(); !strings.Contains(actual, text) {
			c.t.Fatalf("page text = %.4000q, expected it to contain %q", actual, text)
		}
	}
}

// getText returns the text of the page at pageURL.
func (c testClient) getText(pageURL string) string {
	c.t.Helper()
	return c.expect(http.StatusOK, "GET "+pageURL, "").mainText()
}

// expectPage fails the test unless the text of the page at pageURL contains each of texts.
func (c testClient) expectPage(pageURL string, texts ...string) {
	c.t.Helper()
	c.expectText(c.expect(http.StatusOK, "GET "+pageURL, ""), texts...)
}

// waitForPage waits until the text of the page at pageURL contains text.
func (c testClient) waitForPage(pageURL, text string) {
	c.t.Helper()
	testenv.WaitUntil(c.t, pageURL+" contains "+text, func() bool { return strings.Contains(c.getText(pageURL), text) })
}

// expectFieldError fails the test unless the error that the page displays at the input with inputID contains text.
func (c testClient) expectFieldError(page testResponse, inputID, text string) {
	c.t.Helper()
	_, rest, _ := strings.Cut(page.body, `<span class="problem" id="`+inputID+`-note">`)
	if actual, _, _ := strings.Cut(rest, "</span>"); !strings.Contains(html.UnescapeString(actual), text) {
		c.t.Errorf("error at %s = %q, expected it to contain %q\n%s", inputID, actual, text, page.mainText())
	}
}
