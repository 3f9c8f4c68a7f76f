package jwks

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"

	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/weir-limiter/weir/internal/jsonutil"
	"github.com/weir-limiter/weir/limiter/identity"
)

// maxClaimDepth covers the deepest claims of common providers, such as Keycloak's resource_access.CLIENT.roles.
const maxClaimDepth = 4

// parseRegisteredClaims also accepts a number as the subject, which some libraries write.
func parseRegisteredClaims(payload []byte) (jwt.Claims, error) {
	var parsed struct {
		jwt.Claims
		Subject jsontext.Value `json:"sub"`
	}
	err := json.Unmarshal(payload, &parsed)
	parsed.Claims.Subject = jsonutil.FormatScalar(parsed.Subject)
	return parsed.Claims, err
}

// flattenClaims lists outer claims first, so that one with a dot in its name outranks a nested one.
func flattenClaims(payload []byte) []identity.TokenClaim {
	return slices.Clip(appendClaims(nil, "", payload, maxClaimDepth))
}

func appendClaims(claims []identity.TokenClaim, prefix string, object jsontext.Value, depth int) []identity.TokenClaim {
	var members map[string]jsontext.Value
	if depth == 0 || object.Kind() != '{' || json.Unmarshal(object, &members) != nil {
		return claims
	}
	for name, value := range members {
		if text := jsonutil.FormatScalar(value); text != "" {
			claims = append(claims, identity.TokenClaim{Name: prefix + name, Value: text})
		}
	}
	for name, value := range members {
		claims = appendClaims(claims, prefix+name+".", value, depth-1)
	}
	return claims
}
