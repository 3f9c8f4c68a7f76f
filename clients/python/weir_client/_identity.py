import base64
import ipaddress
import re
from collections.abc import MutableMapping
from typing import Any
from urllib.parse import quote

from ._types import Check, create_field_error

Scope = MutableMapping[str, Any]


def describe_request(scope: Scope) -> Check:
    """Return the check for a request. Raise RequestError if the app could interpret the request differently."""
    keys = collect_keys(scope)
    if len(keys) > 2:
        raise create_field_error("key", "the request has more than two different keys")
    method = scope.get("method", "GET")  # the scope of a websocket has none
    host = normalize_host(get_header(scope, b"host") or "")
    has_preflight_headers = bool(get_header(scope, b"origin") and get_header(scope, b"access-control-request-method"))
    # A browser sends no credentials in a preflight, so a request that has them is an ordinary call.
    has_credentials = bool(keys) or get_header(scope, b"authorization") is not None
    return Check(
        key=keys[0] if keys else None,
        second_key=keys[1] if len(keys) > 1 else None,
        ip=get_client_address(scope),
        method=method,
        endpoint=extract_path(scope),
        attributes={"host": host} if host else {},
        preflight=method == "OPTIONS" and has_preflight_headers and not has_credentials,
    )


def list_header_values(scope: Scope, name: bytes) -> list[str]:
    """Treat _ in a name as -, because a WSGI app behind an adapter cannot distinguish them."""
    return [
        value.decode(errors="replace").strip()
        for header_name, value in scope["headers"]
        if header_name.lower().replace(b"_", b"-") == name
    ]


def get_header(scope: Scope, name: bytes) -> str | None:
    return next((value.decode(errors="replace") for key, value in scope["headers"] if key.lower() == name), None)


def get_client_address(scope: Scope) -> str:
    """Return the address that the ASGI server reports. A peer without one, as on a Unix socket, is local."""
    address, _ = scope.get("client") or ("", 0)
    try:
        return str(ipaddress.ip_address(address))
    except ValueError:
        return "127.0.0.1"


def normalize_host(host: str) -> str:
    """Return host in lower case, without a port, brackets or a trailing dot."""
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return name.removesuffix(".").lower()


def extract_path(scope: Scope) -> str:
    """Return the path of the request target, in origin or absolute form, as it was sent."""
    raw_path: bytes | None = scope.get("raw_path")  # optional in ASGI
    target = raw_path.decode(errors="replace") if raw_path else quote(scope["path"])
    path = re.sub(r"(?i)^[a-z][a-z\d+.-]*://[^/\\?#]*", "", target).partition("?")[0]
    # HTTP forbids both characters. Some routers end the path at one and others don't, so no rule could match for all.
    if "#" in path or " " in path:
        raise create_field_error("endpoint", "the path contains # or a space: percent-encode it")
    return path or "/"


def collect_keys(scope: Scope) -> list[str]:
    """Return every distinct credential, because an app may use the first of a repeated header or the last."""
    keys = [*map(parse_credential, list_header_values(scope, b"authorization"))]
    keys += list_header_values(scope, b"x-api-key")
    return [key for key in dict.fromkeys(keys) if key]


def parse_credential(authorization: str) -> str:
    """Return the credential of a Bearer, Basic, Token or ApiKey header, or "". Equivalent spellings give one result."""
    match authorization.split(maxsplit=1):
        case [scheme, credential] if scheme.lower() in ("bearer", "apikey"):
            return credential
        case [scheme, credential] if scheme.lower() == "token":
            parameter = re.match(r"token=([^,;\t]*)", credential)  # token="abc", as Rails sends it
            return parameter[1].strip('" ') if parameter else credential
        case [scheme, credential] if scheme.lower() == "basic":
            return normalize_basic(credential)
    return ""


def normalize_basic(credential: str) -> str:
    """Return the standard base64 of a user and password. Some services send a plain key, which stays unchanged."""
    digits = re.sub(r"[^A-Za-z0-9+/_-]", "", credential.partition("=")[0])
    if len(digits) % 4 == 1:  # a single trailing digit encodes no byte
        digits = digits[:-1]
    decoded = base64.urlsafe_b64decode(digits.replace("+", "-").replace("/", "_") + "=" * (-len(digits) % 4))
    return base64.b64encode(decoded).decode() if b":" in decoded else credential
