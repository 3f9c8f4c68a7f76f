"""Rate-limiting middleware for ASGI apps that run on asyncio, such as those of Starlette, FastAPI and Django."""

import asyncio
import dataclasses
import inspect
import json
import math
from collections.abc import Awaitable, Callable, Mapping, MutableMapping, Sequence
from typing import Any

from ._client import Client
from ._headers import build_cors_headers, encode_headers, merge_headers, normalize_origin
from ._identity import Scope, describe_request, get_header
from ._types import Check, Decision, RenderedResponse, RequestError, UnavailableError, Usage
from ._worker import logger

__all__ = ["RateLimitMiddleware", "set_cost", "set_units"]

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]

# The statuses that refund plan rules.
RETRYABLE_STATUSES = (500, 502, 503, 504)
# The statuses of a RequestError that the end client caused. Any other, such as 401, is an error of the app.
INVALID_REQUEST_STATUSES = (400, 413, 431)
# The scope's key for the request's Usage, which nested middleware shares.
USAGE_KEY = "weir.usage"
# The largest integer that every JSON parser reads exactly.
MAX_AMOUNT = 2**53 - 1


def set_cost(scope: Scope, cost: float) -> None:
    """Record the actual cost of a request. The charge is corrected when the response ends."""
    scope.setdefault(USAGE_KEY, Usage())["cost"] = _normalize_amount(cost)


def set_units(scope: Scope, units: Mapping[str, float]) -> None:
    """Record actual amounts of a request, such as {"tokens": 340}. Replace earlier amounts of the same units."""
    amounts = {name: _normalize_amount(amount) for name, amount in units.items()}
    scope.setdefault(USAGE_KEY, Usage()).setdefault("units", {}).update(amounts)


def _normalize_amount(amount: float) -> int:
    """An amount that the worker rejects would fail the whole settlement, and leave a slot held."""
    return math.ceil(min(max(amount, 0), MAX_AMOUNT))


class RateLimitMiddleware:
    """Checks each HTTP request and websocket, sets the rate-limit headers, and settles when the response ends.

    Args:
        describe: Returns what only the app knows, such as the authenticated user. Its fields replace the default ones.
        cors_origins: Origins that may read a rejection of a request with credentials. Any origin may read one without.
    """

    def __init__(
        self,
        app: App,
        client: Client,
        *,
        describe: Callable[[Scope], Check | Awaitable[Check]] = lambda _: Check(),
        cors_origins: Sequence[str] = (),
    ) -> None:
        self._app = app
        self._client = client
        self._describe = describe
        self._credential_origins = [normalize_origin(origin) for origin in cors_origins]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] not in ("http", "websocket"):
            await self._app(scope, receive, send)
            return
        try:
            decision = await self._check_request(scope)
        except RequestError as error:
            if error.status not in INVALID_REQUEST_STATUSES:
                raise
            response = _build_json_response(400, {"error": error.code, "message": str(error), "field": error.field})
            await self._send_response(scope, send, response, {})
            return
        if decision.allowed:
            await _AdmittedRequest(self._client, decision, scope, receive, send).run_app(self._app)
        else:
            await self._send_response(scope, send, decision.response or _build_rejection(decision), decision.headers)

    async def _check_request(self, scope: Scope) -> Decision:
        defaults = describe_request(scope)
        result = self._describe(scope)
        described = await result if inspect.isawaitable(result) else result
        attributes = {**(defaults["attributes"] or {}), **(described.get("attributes") or {})}
        check: Check = {**defaults, **described, "attributes": attributes, "want_ticket": True}
        return await self._client.check_async(**check)

    async def _send_response(
        self, scope: Scope, send: Send, response: RenderedResponse, decision_headers: Mapping[str, str]
    ) -> None:
        message_type = "http.response" if scope["type"] == "http" else "websocket.http.response"
        if scope["type"] == "websocket" and message_type not in (scope.get("extensions") or {}):
            await send({"type": "websocket.close"})  # the server responds with 403
            return
        body = response["body"].encode()
        rule_headers = response.get("headers", {})
        cors_headers = build_cors_headers(get_header(scope, b"origin"), self._credential_origins, rule_headers.keys())
        content_headers = {"Content-Type": response["content_type"], "Content-Length": str(len(body))}
        headers = encode_headers({**content_headers, **cors_headers, **decision_headers}) + encode_headers(rule_headers)
        await send({"type": f"{message_type}.start", "status": response["status"], "headers": headers})
        await send({"type": f"{message_type}.body", "body": body})


def _build_rejection(decision: Decision) -> RenderedResponse:
    fields = {name: value for name, value in dataclasses.asdict(decision).items() if value is not False}
    return _build_json_response(429, {"allowed": False, "error": "rate_limited", **fields, "headers": None})


def _build_json_response(status: int, fields: dict[str, Any]) -> RenderedResponse:
    body = json.dumps({name: value for name, value in fields.items() if value is not None}, separators=(",", ":"))
    return RenderedResponse(status=status, content_type="application/json", body=body)


class _AdmittedRequest:
    """Observes the messages of an allowed request, and settles it once."""

    def __init__(self, client: Client, decision: Decision, scope: Scope, receive: Receive, send: Send) -> None:
        self._client = client
        self._decision = decision
        self._usage: Usage = scope.setdefault(USAGE_KEY, Usage())
        self._scope = scope
        self._receive = receive
        self._send = send
        self._status = 500  # what the server sends if the app does not respond
        self._is_disconnected = False
        self._responded_while_connected = False
        self._settlement: asyncio.Task[None] | None = None

    async def run_app(self, app: App) -> None:
        try:
            await app(self._scope, self._receive_message, self._send_message)
        except asyncio.CancelledError:
            self._is_disconnected = True  # some servers cancel the app on a disconnect
            raise
        finally:
            await asyncio.shield(self._start_settlement())

    async def _receive_message(self) -> Message:
        message = await self._receive()
        if message["type"] in ("http.disconnect", "websocket.disconnect"):
            self._is_disconnected = True
        return message

    async def _send_message(self, message: Message) -> None:
        message_type = message["type"]
        if message_type in ("http.response.start", "websocket.http.response.start", "websocket.accept"):
            self._status = message.get("status", 101)
            self._responded_while_connected = not self._is_disconnected
            if self._status != 429:  # the headers of the limiter that rejected are the relevant ones
                message = {**message, "headers": merge_headers(list(message.get("headers") or ()), self._decision)}
        elif message_type == "websocket.close" and self._status != 101:
            self._status = 403
        await self._send(message)
        if message_type == "http.response.body" and not message.get("more_body"):
            self._start_settlement()  # the app may still run background tasks

    def _start_settlement(self) -> asyncio.Task[None]:
        if self._settlement is None:
            # A status that the client's own disconnect may have caused is not refunded.
            is_independent = self._responded_while_connected and self._status not in RETRYABLE_STATUSES
            status = self._status if (is_independent or not self._is_disconnected) and self._status < 600 else None
            self._settlement = asyncio.create_task(self._settle_ticket(status))
        return self._settlement

    async def _settle_ticket(self, status: int | None) -> None:
        decision = self._decision
        has_effect = decision.holds_slot or decision.needs_status or self._usage or status in RETRYABLE_STATUSES
        if not decision.ticket or not has_effect:
            return
        try:
            await self._client.settle_async(decision.ticket, status=status, **self._usage)
        except UnavailableError:
            pass  # the client logs an unavailable worker; at worst the slot expires after its rule's window
        except RequestError as error:
            if error.code != "expired_ticket":
                logger.warning("settlement rejected: %s", error)
