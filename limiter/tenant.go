package limiter

import (
	"slices"

	"github.com/weir-limiter/weir/limiter/directory"
	"github.com/weir-limiter/weir/rule"
)

// Provenance says which attributes of a request came from its client unverified.
type Provenance interface {
	IsClientControlled(attribute string) bool
}

// SetDirectory makes later requests get their absent tenant and user from their key, and then their absent tier and
// attributes from their tenant. Later writes to d apply at once. Nil removes the directory.
func (l *Limiter) SetDirectory(d *directory.Directory) { l.directory.Store(d) }

// Directory returns the directory in use, or nil.
func (l *Limiter) Directory() *directory.Directory { return l.directory.Load() }

// isReplaceable reports whether the directory outranks value, which is r's value of attribute.
func (r *Request) isReplaceable(attribute, value string) bool {
	return value == "" || r.Provenance != nil && r.Provenance.IsClientControlled(attribute)
}

// applyDirectory completes state's subject, which is not prepared yet, and returns its custom attributes.
func (e *evaluation) applyDirectory(d *directory.Directory, state *requestState, request *Request) []Attribute {
	subject := &state.subject
	tenant, user := d.FindOwner(request.Key, int64(e.time.Now))
	if tenant == "" {
		tenant, user = d.FindOwner(request.SecondKey, int64(e.time.Now))
	}
	if tenant != "" && request.isReplaceable(rule.AttrTenant, subject.Tenant) {
		subject.Tenant = tenant
	}
	if user != "" && request.isReplaceable(rule.AttrUser, subject.User) {
		subject.User = user
	}
	entry := d.FindTenant(subject.Tenant)
	if entry == nil {
		return request.Attributes
	}
	state.anchorDay = entry.AnchorDay
	if request.isReplaceable(rule.AttrTier, subject.Tier) {
		subject.Tier = entry.Tier
	}
	if len(entry.SortedAttributes) == 0 {
		return request.Attributes
	}
	merged := append(e.attributeBuffer[:0], request.Attributes...)
	for _, attribute := range entry.SortedAttributes {
		index := slices.IndexFunc(request.Attributes, func(a Attribute) bool { return a.Name == attribute.Name })
		if index < 0 {
			merged = append(merged, attribute)
		} else if request.isReplaceable(attribute.Name, merged[index].Value) {
			merged[index] = attribute
		}
	}
	e.attributeBuffer = merged
	return merged
}

// matchSecondOwner adds the matches of a request's second key under that key's own tenant and user, because the
// upstream might use either credential. It leaves the subject as addRequest prepared it.
func (e *evaluation) matchSecondOwner(request *Request, firstMatch int) {
	swapped := *request
	swapped.Key, swapped.SecondKey = request.SecondKey, request.Key
	// Neither call can fail: request is valid, and the directory adds only valid fields.
	e.requests = e.requests[:len(e.requests)-1]
	state, _ := e.addRequest(&swapped)
	e.matchRules(state, e.matches[firstMatch:])
	if request.Key != "" {
		e.requests = e.requests[:len(e.requests)-1]
		_, _ = e.addRequest(request)
	}
}
