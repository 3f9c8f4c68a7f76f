package redisstore

import (
	"context"
	_ "embed"
	"encoding/json/v2"
	"errors"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/weir-limiter/weir/limiter/internal/bans"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

var (
	//go:embed lua/bans.lua
	bansLua    string
	bansScript = redis.NewScript(bansLua)
	// banKeys are the script's KEYS. They share a hash tag, so that one script can use them on a Cluster.
	banKeys = []string{
		formatKey(storeproto.MembershipHashTag, banKey, 0), formatKey(storeproto.MembershipHashTag, banKey, 1),
		formatKey(storeproto.MembershipHashTag, banKey, 2), formatKey(storeproto.MembershipHashTag, banKey, 3),
	}
)

// ExchangeBans stores records, and returns the changes after cursor.
func (s *Store) ExchangeBans(ctx context.Context, records []bans.Record, cursor bans.Cursor) (page bans.Page, err error) {
	args := []any{cursor.Epoch, cursor.Sequence, bans.MaxPageRecords, bans.MaxRecords}
	for _, record := range records {
		encoded, err := json.Marshal(record)
		if err != nil {
			return page, err
		}
		args = append(args, encoded)
	}
	reply, err := bansScript.Run(ctx, s.client, banKeys, args...).StringSlice()
	if err != nil {
		return page, s.describeError(err)
	}
	const headerLength = 3
	if len(reply) < headerLength {
		return page, fmt.Errorf("the ban script returned %d values, expected at least %d", len(reply), headerLength)
	}
	epoch, epochErr := strconv.ParseInt(reply[0], 10, 64)
	sequence, sequenceErr := strconv.ParseInt(reply[1], 10, 64)
	page = bans.Page{Next: bans.Cursor{Epoch: epoch, Sequence: sequence}, HasMore: reply[2] == "1", Records: make([]bans.Record, len(reply)-headerLength)}
	err = errors.Join(epochErr, sequenceErr)
	for i, encoded := range reply[headerLength:] {
		err = errors.Join(err, json.Unmarshal([]byte(encoded), &page.Records[i]))
	}
	return page, err
}
