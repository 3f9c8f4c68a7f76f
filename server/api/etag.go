package api

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir-limiter/weir/server"
	"github.com/weir-limiter/weir/server/model"
)

// ConditionalWrite holds the headers that make a write conditional.
type ConditionalWrite struct {
	IfMatch     string `header:"If-Match" doc:"The ETag that was read. The write gets 412 if there has been a change since."`
	IfNoneMatch string `header:"If-None-Match" enum:"*" doc:"Write only if the target does not exist."`
}

func (c ConditionalWrite) toOptions() server.WriteOptions {
	condition := server.Precondition{MustExist: c.IfMatch != "", MustNotExist: c.IfNoneMatch != ""}
	if c.IfMatch != "" && c.IfMatch != "*" {
		condition.SeenRevisions = []int64{} // not nil, so that unparsable tags fail the condition
	}
	for tag := range strings.SplitSeq(c.IfMatch, ",") {
		if revision, ok := parseETag(tag); ok {
			condition.SeenRevisions = append(condition.SeenRevisions, revision)
		}
	}
	return server.WriteOptions{If: condition}
}

func formatETag(version int64) string { return `"` + strconv.FormatInt(version, 10) + `"` }

// parseETag also accepts a weak tag, which a compressing proxy makes of a strong one.
func parseETag(tag string) (version int64, ok bool) {
	version, err := strconv.ParseInt(strings.Trim(strings.TrimPrefix(strings.TrimSpace(tag), "W/"), `"`), 10, 64)
	return version, err == nil
}

// DryRunWrite is a conditional write that supports dry_run.
type DryRunWrite struct {
	ConditionalWrite
	DryRun bool `query:"dry_run" doc:"Return the difference and store nothing. Requires only the viewer role."`
}

func (w DryRunWrite) toOptions() server.WriteOptions {
	options := w.ConditionalWrite.toOptions()
	options.DryRun = w.DryRun
	return options
}

// versionedResponse is a response about rules.
type versionedResponse[T any] struct {
	Status   int
	ETag     string `header:"ETag" doc:"The last revision that changed this resource."`
	Revision int64  `header:"Weir-Revision" doc:"The latest revision of the whole set."`
	Body     T
}

type deletedResponse struct {
	Revision int64 `header:"Weir-Revision" doc:"The latest revision of the whole set."`
}

func newVersionedResponse[T any](body T, version, revision int64) *versionedResponse[T] {
	return &versionedResponse[T]{Status: http.StatusOK, ETag: formatETag(version), Revision: revision, Body: body}
}

func respondWithOutcome(result server.WriteResult, err error) (*versionedResponse[model.Outcome], error) {
	return newVersionedResponse(result.Outcome, result.Revision, result.Revision), err
}

func documentCreatedResponse(operation *huma.Operation) {
	created := *operation.Responses["200"]
	created.Description = "Created"
	operation.Responses["201"] = &created
}
