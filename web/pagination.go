package web

import "github.com/weir-limiter/weir/web/internal/ui"

// pageSize is the number of rows on a page: about two screens, and small enough to resend every second.
const pageSize = 50

// pagination links a page of a list to the adjacent pages. An empty URL means that there is no such page.
type pagination struct{ summary, previousURL, nextURL string }

func (r request) newPagination(offset int, hasMore bool) pagination {
	var pages pagination
	if offset > 0 {
		pages.previousURL = r.buildPageURL("offset", formatInt(max(offset-pageSize, 0)))
	}
	if hasMore {
		pages.nextURL = r.buildPageURL("offset", formatInt(offset+pageSize))
	}
	return pages
}

// paginate returns the page of items that starts at the offset parameter, or the last page if that is out of range.
func paginate[T any](r request, items []T) ([]T, pagination) {
	lastPageOffset := max(len(items)-1, 0) / pageSize * pageSize
	start := min(int(r.parseIntParam("offset")), lastPageOffset)
	end := min(start+pageSize, len(items))
	pages := r.newPagination(start, end < len(items))
	if len(items) > pageSize {
		pages.summary = ui.FormatCount(start+1) + " to " + ui.FormatCount(end) + " of " + ui.FormatCount(len(items))
	}
	return items[start:end], pages
}
