package rule

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unsafe"
)

// Attribute is a named value that rules can match and count by.
type Attribute struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Subject is a request's attributes in the form that rules compare. Set the fields, then call [Subject.Prepare].
// A reused subject does not allocate, and the strings from its previous use become invalid.
type Subject struct {
	// Key is the raw secret. Display [Subject.KeyDigest] or [MaskKey] instead.
	Key                                      string
	Tenant, User, IP, Tier, Endpoint, Method string
	Priority                                 Priority
	Namespace                                string

	custom []Attribute
	// paths holds the interpretations of the endpoint, the primary one first. It is never empty.
	paths []pathForm
	// account caches the value of slotAccount.
	account string
	// client is the address that is counted. It differs from addr if that embeds an IPv4 address.
	client, addr netip.Addr

	secret  *Secret
	digests [slotCustom]Digest
	// digestMask has a bit for each valid entry of digests.
	digestMask         uint16
	acceptFingerprints bool

	lookupKey  [17]byte // the binary form of a digest or a network, valid for one lookup
	buffer     []byte   // backs the strings that normalization rewrote
	offsets    []int    // scratch space for pathPattern.match
	candidates []int32  // scratch space for wildcardSet.listCandidates
}

// maxBuiltinLength is that of the longest name in [BuiltinAttributes]. It spares longer names the search.
var maxBuiltinLength = len(slices.MaxFunc(BuiltinAttributes, func(a, b string) int { return len(a) - len(b) }))

// Prepare normalizes the fields and copies the custom attributes. If a field is invalid, it returns the field's name
// and a message; otherwise two empty strings.
func (s *Subject) Prepare(secret *Secret, custom []Attribute) (field, problem string) {
	if s.buffer == nil {
		// Each size is a multiple of a cache line, so that subjects on different cores share none.
		s.buffer = make([]byte, 0, 128)
		s.custom = make([]Attribute, 0, 4)
		s.paths = make([]pathForm, 0, 8)
	}
	s.secret = secret
	s.digestMask = 0
	s.acceptFingerprints = false
	s.account = ""
	s.buffer = s.buffer[:0]
	s.custom = s.custom[:0]

	if s.Endpoint == "" {
		s.paths = s.paths[:1]
		s.paths[0] = pathForm{}
	} else if !s.interpretEndpoint() {
		return AttrEndpoint, ambiguousPathMessage
	}
	if hasLowerASCII(s.Method) {
		s.Method = s.retain(appendUpperASCII(s.buffer, s.Method))
	}
	if s.IP != "" && !s.normalizeIP() {
		return AttrIP, fmt.Sprintf("%.60q is not an IP address", s.IP)
	}
	if s.Priority == "" {
		s.Priority = Normal
	} else if !s.normalizePriority() {
		return AttrPriority, fmt.Sprintf("%.60q is not one of critical, high, normal and low", s.Priority)
	}
	for i, attribute := range custom {
		if len(attribute.Name) <= maxBuiltinLength && slices.Contains(BuiltinAttributes, attribute.Name) {
			return "attributes." + attribute.Name, "is a built-in attribute: send it as a field of its own"
		}
		if slices.ContainsFunc(custom[:i], func(a Attribute) bool { return a.Name == attribute.Name }) {
			return "attributes." + attribute.Name, "is given twice"
		}
		s.custom = append(s.custom, attribute)
	}
	return "", ""
}

// retain stores grown, the result of appending to s.buffer, and returns the appended bytes as a string.
func (s *Subject) retain(grown []byte) string {
	appended := grown[len(s.buffer):]
	s.buffer = grown
	return viewString(appended)
}

// viewString returns a string that shares the memory of b.
func viewString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func (s *Subject) normalizeIP() bool {
	addr, ok := ParseAddress(s.IP)
	if !ok {
		return false
	}
	s.addr = addr
	s.client = addr
	if addr.Is6() || !isDottedDecimal(s.IP) {
		s.client = extractIPv4Client(addr)
		s.IP = s.retain(s.client.AppendTo(s.buffer))
	}
	return true
}

// isDottedDecimal reports whether a valid address has no port, brackets or white space.
func isDottedDecimal(address string) bool {
	for _, c := range []byte(address) {
		if c < '.' || c > '9' {
			return false
		}
	}
	return true
}

func (s *Subject) normalizePriority() bool {
	for _, known := range Priorities {
		if strings.EqualFold(string(known), string(s.Priority)) {
			s.Priority = known
			return true
		}
	}
	return false
}

func hasLowerASCII(text string) bool {
	for _, c := range []byte(text) {
		if 'a' <= c && c <= 'z' {
			return true
		}
	}
	return false
}

func appendUpperASCII(out []byte, text string) []byte {
	for _, c := range []byte(text) {
		if 'a' <= c && c <= 'z' {
			c -= 'a' - 'A'
		}
		out = append(out, c)
	}
	return out
}

// SetKeyDigest makes a prepared subject represent the key with that digest.
func (s *Subject) SetKeyDigest(digest Digest) {
	s.Key = ""
	s.digests[slotKey] = digest
	s.digestMask |= 1 << slotKey
}

// AcceptFingerprints lets a fingerprint in a prepared subject's custom credential attributes represent the
// credential. Call it for an operator's request only: a fingerprint is not a secret.
func (s *Subject) AcceptFingerprints() { s.acceptFingerprints = true }

// Attributes returns the custom attributes.
func (s *Subject) Attributes() []Attribute { return s.custom }

// KeyDigest returns the key's digest, or zero if there is no key.
func (s *Subject) KeyDigest() Digest {
	digest, _ := s.Digest(Field{slot: slotKey})
	return digest
}

// Value returns an attribute's text, or "" if it is absent. A credential's text must not be displayed.
func (s *Subject) Value(f Field) string {
	switch f.slot {
	case slotKey:
		return s.Key
	case slotTenant:
		return s.Tenant
	case slotUser:
		return s.User
	case slotIP:
		return s.IP
	case slotTier:
		return s.Tier
	case slotEndpoint:
		return s.Endpoint
	case slotMethod:
		return s.Method
	case slotPriority:
		return string(s.Priority)
	case slotAccount:
		return s.getAccount()
	case slotNamespace:
		return s.Namespace
	}
	for i := range s.custom {
		if s.custom[i].Name == f.name {
			return s.custom[i].Value
		}
	}
	return ""
}

// Digest hashes an attribute for counting, and reports whether it is present. An address is hashed as its client:
// one IPv4 address, or one IPv6 /64.
func (s *Subject) Digest(f Field) (Digest, bool) {
	if s.digestMask&(1<<f.slot) != 0 {
		return s.digests[f.slot], true
	}
	value := s.Value(f)
	switch {
	case value == "":
		return Digest{}, false
	case f.slot == slotCustom && s.acceptFingerprints:
		return f.DigestValue(s.secret, value), true
	case f.slot == slotCustom:
		return s.secret.Digest(value), true
	case f.slot == slotIP:
		value = s.encodeNetwork(s.client, min(s.client.BitLen(), clientPrefixBits))
	}
	s.digests[f.slot] = s.secret.Digest(value)
	s.digestMask |= 1 << f.slot
	return s.digests[f.slot], true
}

// encodeExact returns an attribute in the form of [valueSet.exact]. The result is valid until the next call.
func (s *Subject) encodeExact(f Field) string {
	if !f.isCredential {
		return s.Value(f)
	}
	digest, present := s.Digest(f)
	if !present {
		return ""
	}
	return viewString(digest.appendBinary(s.lookupKey[:0]))
}

// encodeNetwork returns the network of addr with that prefix length, in binary. It is valid until the next call.
func (s *Subject) encodeNetwork(addr netip.Addr, bits int) string {
	prefix, _ := addr.Prefix(bits) // too many bits give the zero prefix, which no condition contains
	encoded, _ := prefix.AppendBinary(s.lookupKey[:0])
	return viewString(encoded)
}
