// Package ticket encodes the charges of an admitted check, so that any worker can settle them, and records which
// tickets a worker has settled.
package ticket

import (
	"crypto/subtle"
	"encoding/base64"
	"encoding/binary"
	"slices"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/units"
	"github.com/weir-limiter/weir/rule"
)

const (
	// A ticket has formatWithUnits only if a charge has a Price, so a worker that knows no units can settle all others.
	formatVersion   = 1
	formatWithUnits = 2
	macSize         = 16
	// DefaultTTL is how long a charge can be adjusted: longer than the usual gateway timeouts, and short enough
	// that the records of settled tickets stay small. A slot can be released for as long as its lease lasts.
	DefaultTTL = 15 * 60 * algorithm.Second
)

// Ticket is the charges of one request.
type Ticket struct {
	// Worker issued the ticket. EventID identifies the request in logs.
	ID, Worker, EventID uint64
	IssuedAt, TTL       algorithm.Micros
	// Cost is the request's cost before the rules' multipliers.
	Cost    int64
	Units   units.List
	Tenant  string
	Charges []Charge
}

// Charge is what one rule charged.
type Charge struct {
	RuleID     string
	Generation int64
	Counter    hashtable.ID
	// Amount and Capacity are the limit that applied.
	Amount, Capacity int64
	Multiplier       int64
	Location         Location
	// Price is set for a rule with a unit. Charged is then the amount that was charged, and Attributes labels its usage.
	Price      *units.Price
	Charged    int64
	Attributes string
}

// Location says where a charge is recorded. The values are part of the format.
type Location uint8

// The locations.
const (
	InStore Location = iota
	// Unreported charges were made from a local budget, and may not have reached the store yet.
	Unreported
	AtWorker
	// InPool is a slot in a pool of the issuing worker.
	InPool
)

// ExpiresAt is the date after which t can't be settled.
func (t *Ticket) ExpiresAt() algorithm.Micros { return t.IssuedAt + t.TTL }

// AppendSigned appends the text form of t, with a MAC under secret.
func (t *Ticket) AppendSigned(out []byte, secret *rule.Secret) []byte {
	version := uint64(formatVersion)
	if slices.ContainsFunc(t.Charges, func(c Charge) bool { return c.Price != nil }) {
		version = formatWithUnits
	}
	raw := make(encoder, 0, 384) // stays on the stack, and holds about five charges
	raw = raw.appendNumbers(version, t.ID, t.Worker, t.EventID, uint64(t.IssuedAt), uint64(t.TTL), uint64(t.Cost))
	raw = raw.appendString(t.Tenant)
	if version == formatWithUnits {
		raw = raw.appendUnits(t.Units)
	}
	for i := range t.Charges {
		c := &t.Charges[i]
		raw = raw.appendString(c.RuleID)
		raw = raw.appendNumbers(uint64(c.Generation), c.Counter.Key, uint64(c.Counter.HashTag))
		raw = raw.appendNumbers(uint64(c.Amount), uint64(c.Capacity), uint64(c.Multiplier), uint64(c.Location))
		if version == formatWithUnits {
			raw = raw.appendUnitCharge(c)
		}
	}
	return base64.RawURLEncoding.AppendEncode(out, appendMAC(raw, raw, secret))
}

func appendMAC(out, content []byte, secret *rule.Secret) []byte {
	mac := secret.DigestBytes(content)
	out = binary.BigEndian.AppendUint64(out, mac.Hi)
	return binary.BigEndian.AppendUint64(out, mac.Lo)
}

// Verify decodes text if its MAC is valid under secret. It checks the MAC first, so the decoder can assume a
// well-formed input.
func Verify(text string, secret *rule.Secret) (t Ticket, isValid bool) {
	signed, err := base64.RawURLEncoding.Strict().DecodeString(text)
	if err != nil || len(signed) <= macSize {
		return t, false
	}
	raw, mac := signed[:len(signed)-macSize], signed[len(signed)-macSize:]
	if subtle.ConstantTimeCompare(mac, appendMAC(nil, raw, secret)) == 0 {
		return t, false
	}
	d := decoder{raw}
	version := d.readNumber()
	if version != formatVersion && version != formatWithUnits {
		return t, false
	}
	t = Ticket{
		ID: d.readNumber(), Worker: d.readNumber(), EventID: d.readNumber(),
		IssuedAt: algorithm.Micros(d.readNumber()), TTL: algorithm.Micros(d.readNumber()),
		Cost: int64(d.readNumber()), Tenant: d.readString(),
	}
	if version == formatWithUnits {
		t.Units = d.readUnits()
	}
	for len(d.raw) > 0 {
		charge := Charge{
			RuleID: d.readString(), Generation: int64(d.readNumber()),
			Counter: hashtable.ID{Key: d.readNumber(), HashTag: uint16(d.readNumber())},
			Amount:  int64(d.readNumber()), Capacity: int64(d.readNumber()),
			Multiplier: int64(d.readNumber()), Location: Location(d.readNumber()),
		}
		if version == formatWithUnits {
			d.readUnitCharge(&charge)
		}
		t.Charges = append(t.Charges, charge)
	}
	return t, true
}

// encoder is a sequence of varints and length-prefixed strings.
type encoder []byte

func (raw encoder) appendNumbers(numbers ...uint64) encoder {
	for _, number := range numbers {
		raw = binary.AppendUvarint(raw, number)
	}
	return raw
}

func (raw encoder) appendString(text string) encoder {
	return append(raw.appendNumbers(uint64(len(text))), text...)
}

// decoder reads what an encoder wrote.
type decoder struct{ raw []byte }

func (d *decoder) readNumber() uint64 {
	number, size := binary.Uvarint(d.raw)
	d.raw = d.raw[size:]
	return number
}

func (d *decoder) readString() string {
	size := d.readNumber()
	value := string(d.raw[:size])
	d.raw = d.raw[size:]
	return value
}
