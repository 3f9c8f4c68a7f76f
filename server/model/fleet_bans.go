package model

import "github.com/weir-limiter/weir/limiter"

// BanPage holds active bans, newest first.
type BanPage struct {
	Bans []limiter.Ban `json:"bans"`
	// Next, if another page follows, is the value of `before` that selects it.
	Next string `json:"next,omitempty"`
}
