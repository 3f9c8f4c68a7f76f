from dataclasses import dataclass, field
from typing import Literal, NotRequired, TypedDict


class Check(TypedDict, total=False):
    """The body of POST /check. A value of None is the same as an absent field."""

    key: str | None
    second_key: str | None
    namespace: str | None
    tenant: str | None
    user: str | None
    ip: str | None
    tier: str | None
    endpoint: str | None
    method: str | None
    priority: Literal["critical", "high", "normal", "low"] | None
    attributes: dict[str, str] | None
    cost: int | None
    units: dict[str, int] | None
    estimate: bool
    peek: bool
    request_id: str | None
    want_ticket: bool
    preflight: bool


class Usage(TypedDict, total=False):
    """What a request actually used, which replaces the estimate of its check."""

    cost: int | None
    units: dict[str, int] | None


class RenderedResponse(TypedDict):
    """A rule's response, with its placeholders filled in."""

    status: int
    headers: NotRequired[dict[str, str]]
    content_type: str
    body: str


@dataclass(frozen=True, kw_only=True)
class Decision:
    """The reply to a check. A field that the worker omitted is None or False."""

    allowed: bool
    degraded: bool = False
    """Whether a failure mode, of the client or of a rule, made the decision."""
    reason: str | None = None
    rule: str | None = None
    scope: str | None = None
    unit: str | None = None
    limit: int | None = None
    remaining: int | None = None
    reset_seconds: int | None = None
    retry_after_seconds: int | None = None
    holds_slot: bool = False
    needs_status: bool = False
    """Whether the ticket must be settled with the response's status, whatever it is."""
    counts_slots: bool = False
    ticket: str | None = None
    response: RenderedResponse | None = None
    """What the refusing rule sends to the end client in place of the standard 429."""
    headers: dict[str, str] = field(default_factory=dict)
    """Retry-After and the rate-limit headers, in the style of the worker's --headers."""

    def __bool__(self) -> bool:
        """Return allowed, so that `if client.check(...)` cannot admit a refused request."""
        return self.allowed


class RequestError(Exception):
    """An invalid request, or any other 4xx reply that is not a decision. The failure mode does not apply to it."""

    def __init__(self, message: str, status: int = 400, code: str | None = None, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code or "invalid_request"
        self.field = field


class UnavailableError(Exception):
    """A settlement failed because no worker responded, or the worker could not reach Redis. It is safe to retry."""


def create_field_error(field_name: str, problem: str) -> RequestError:
    return RequestError(f"{field_name}: {problem}", field=field_name)
