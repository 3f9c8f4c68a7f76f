package rule

import "slices"

// Field is an attribute's name, resolved for fast access to a [Subject].
type Field struct {
	name string
	slot fieldSlot
	// isCredential says that whole values are compared by their digests.
	isCredential bool
}

// fieldSlot says where a Subject holds a field. The first slots follow the order of [BuiltinAttributes].
type fieldSlot uint8

const (
	slotKey fieldSlot = iota
	slotTenant
	slotUser
	slotIP
	slotTier
	slotEndpoint
	slotMethod
	slotPriority
	// slotAccount is the user after trimming, NFKC normalization and case folding.
	slotAccount
	slotNamespace
	slotCustom
)

// ResolveField resolves a built-in or custom attribute.
func ResolveField(name string) Field {
	field := Field{name: name, slot: slotCustom, isCredential: IsCredential(name)}
	if index := slices.Index(BuiltinAttributes, name); index >= 0 {
		field.slot = fieldSlot(index)
	}
	return field
}

// ResolveField resolves an attribute as r compares it: an abuse rule treats all spellings of a user as one account.
func (r *Rule) ResolveField(name string) Field {
	field := ResolveField(name)
	if field.slot == slotUser && r.Purpose == Abuse {
		field.slot = slotAccount
	}
	return field
}

// Name returns the attribute's name.
func (f Field) Name() string { return f.name }

// IsCredential reports whether the attribute's values may be shown only as fingerprints.
func (f Field) IsCredential() bool { return f.isCredential }

// DigestValue returns what [Subject.Digest] returns for a subject that has value, which is from a normalized rule.
func (f Field) DigestValue(secret *Secret, value string) Digest {
	if digest, isFingerprint := ParseFingerprint(value); isFingerprint && f.isCredential {
		return digest
	}
	var subject Subject
	switch f.slot {
	case slotIP:
		subject.IP = value
	case slotAccount:
		subject.User = value
	default:
		return secret.Digest(value)
	}
	subject.Prepare(secret, nil)
	digest, _ := subject.Digest(f)
	return digest
}
