import re
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from ._types import Decision

# Headers as ASGI represents them.
Headers = list[tuple[bytes, bytes]]

# The rate-limit headers of every style.
RATE_LIMIT_HEADERS = (
    "RateLimit-Limit",
    "RateLimit-Remaining",
    "RateLimit-Reset",
    "X-RateLimit-Limit",
    "X-RateLimit-Remaining",
    "X-RateLimit-Reset",
    "RateLimit",
    "RateLimit-Policy",
)
DECISION_HEADERS = ("Retry-After", *RATE_LIMIT_HEADERS)

RATE_LIMIT_NAMES = {name.lower().encode() for name in RATE_LIMIT_HEADERS}
REMAINING_PATTERNS = {
    b"ratelimit-remaining": re.compile(rb"^\s*(\d{1,18})"),
    b"x-ratelimit-remaining": re.compile(rb"^\s*(\d{1,18})"),
    b"ratelimit": re.compile(rb"(?:^|[;,])\s*(?:r|a|remaining)=(\d{1,18})"),
}


def encode_headers(headers: Mapping[str, str]) -> Headers:
    return [(name.lower().encode(), value.encode()) for name, value in headers.items()]


def merge_headers(headers: Headers, decision: Decision) -> Headers:
    """Add the decision's headers, unless headers has those of a limit with less remaining. Leave one set."""
    if not decision.headers or any(remaining < (decision.remaining or 0) for remaining in parse_remaining(headers)):
        return headers
    other_headers = [(name, value) for name, value in headers if name.lower() not in RATE_LIMIT_NAMES]
    return other_headers + encode_headers(decision.headers)


def parse_remaining(headers: Headers) -> Iterable[int]:
    for name, value in headers:
        if pattern := REMAINING_PATTERNS.get(name.lower()):
            yield from map(int, pattern.findall(value))


def normalize_origin(origin: str) -> str:
    """Return an origin as a browser sends it: in lower case, without a default port."""
    normalized = origin.lower().removesuffix("/")
    parts = urlsplit(normalized)
    if not parts.netloc or normalized != f"{parts.scheme}://{parts.netloc}" or "*" in origin:
        raise ValueError(f"cors_origins: {origin!r} is not an origin such as https://app.example.com")
    return normalized.removesuffix({"http": ":80", "https": ":443"}.get(parts.scheme, ""))


def build_cors_headers(origin: str | None, credential_origins: list[str], extra_names: Iterable[str]) -> dict[str, str]:
    """Let any origin read a rejection without credentials, and those in credential_origins also with them."""
    if not origin:
        return {}
    exposed_names = ", ".join((*DECISION_HEADERS, *extra_names))
    headers = {"Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": exposed_names}
    if credential_origins:
        headers["Vary"] = "Origin"
    if origin in credential_origins:
        headers |= {"Access-Control-Allow-Origin": origin, "Access-Control-Allow-Credentials": "true"}
    return headers
