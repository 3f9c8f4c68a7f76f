package checkhttp

import _ "embed"

// openAPIDocument is served at /openapi.json. Tests compare it with the routes, the decoders and real replies.
//
//go:embed openapi.json
var openAPIDocument []byte
