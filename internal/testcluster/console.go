package testcluster

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"

	"github.com/weir-limiter/weir/internal/testenv"
)

// GetConsolePage signs in to a server's console as the admin, and returns the HTML at path.
func (n *Node) GetConsolePage(path string) string {
	n.t.Helper()
	jar, err := cookiejar.New(nil)
	testenv.RequireNoError(n.t, err)
	browser := &http.Client{Jar: jar, Timeout: client.Timeout, Transport: client.Transport}
	response, err := browser.PostForm("http://"+n.Addr+"/console/sign-in", url.Values{"token": {AdminToken}, "next": {path}})
	testenv.RequireNoError(n.t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	testenv.RequireNoError(n.t, err)
	return string(page)
}
