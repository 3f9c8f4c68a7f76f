package web

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"sync"

	"github.com/go-chi/chi/v5"
)

//go:embed static
var staticFiles embed.FS

// assetVersion is a hash of all static files. It is part of their URLs, so browsers may cache them indefinitely.
var assetVersion = sync.OnceValue(func() string {
	sum := sha256.New()
	files, _ := staticFiles.ReadDir("static") // Reading an embedded file cannot fail.
	for _, file := range files {
		content, _ := staticFiles.ReadFile("static/" + file.Name())
		sum.Write(content)
	}
	return fmt.Sprintf("%.6x", sum.Sum(nil))
})

func buildAssetURL(name string) string { return basePath + "/static/" + name + "?v=" + assetVersion() }

func serveAsset(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Get("v") == assetVersion() {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, staticFiles, "static/"+chi.URLParam(r, "name"))
}

// scriptModules are the ES modules that every page loads. They do not import each other, so each URL has a version.
var scriptModules = []string{"submit-guard.js", "unsaved-form.js", "pause-state.js", "time-range.js"}
