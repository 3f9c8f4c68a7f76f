import asyncio
import dataclasses
import itertools
import json
import ssl
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPException
from typing import Any, Literal, Self, TypeVar, Unpack

from ._headers import DECISION_HEADERS
from ._types import Check, Decision, RequestError, UnavailableError, Usage, create_field_error
from ._worker import MAX_BODY_BYTES, RETRY_DELAY_SECONDS, Reply, Worker

# Exceeds a worker's own wait for a nearby Redis (100 ms).
DEFAULT_TIMEOUT_SECONDS = 0.25
# The asynchronous calls in flight: 1,000 a second that each wait for the default timeout. Threads start on demand.
MAX_THREADS = 256

DECISION_FIELDS = {field.name for field in dataclasses.fields(Decision)} - {"headers"}

Result = TypeVar("Result")


class Client:
    """Checks requests on remote workers, and applies a failure mode when none responds. It is thread-safe.

    Args:
        workers: Base URLs, such as http://10.0.0.7:8081. One balancer in front of many workers is enough.
        token: The workers' --check-token.
        timeout: Seconds to wait for one worker. A call, with failover, takes at most twice as long.
        on_failure: Decides while no worker responds: "open" allows, and "closed" refuses.
        ssl_context: For https workers. The default trusts the system's certificates.
    """

    def __init__(
        self,
        workers: Sequence[str],
        *,
        token: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        on_failure: Literal["open", "closed"] = "open",
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        if isinstance(workers, str) or not workers:
            raise ValueError("workers: expected a list of at least one URL")
        if token and not token.isprintable():
            raise ValueError("token: contains a control character, such as a newline")
        if not timeout > 0:
            raise ValueError(f"timeout: expected a positive number of seconds, not {timeout!r}")
        if on_failure not in ("open", "closed"):
            raise ValueError(f'on_failure: expected "open" or "closed", not {on_failure!r}')
        self._workers = [Worker(url, token, ssl_context) for url in workers]
        self._timeout = timeout
        self._fails_open = on_failure == "open"
        self._call_counter = itertools.count()
        self._executor = ThreadPoolExecutor(MAX_THREADS, "weir_client")

    def check(self, **check: Unpack[Check]) -> Decision:
        """Return a worker's decision, or the failure mode's, which is marked degraded. Raise RequestError for a 4xx."""
        if endpoint := check.get("endpoint"):
            check["endpoint"] = endpoint.partition("?")[0]  # no rule sees the query, which may be long or secret
        try:
            return self._post_with_failover("/check", check, decode_decision)
        except UnavailableError:
            return self._apply_failure_mode()

    def settle(self, ticket: str, *, status: int | None = None, **usage: Unpack[Usage]) -> bool:
        """Settle a ticket on any worker. Return False if it was settled before.

        A status of 500, 502, 503 or 504 refunds plan rules. Raise RequestError or UnavailableError.
        """
        return self._post_with_failover("/settle", {"ticket": ticket, "status": status, **usage}, decode_counted)

    async def check_async(self, **check: Unpack[Check]) -> Decision:
        """Call check without blocking the asyncio event loop."""
        return await asyncio.wrap_future(self._executor.submit(partial(self.check, **check)))

    async def settle_async(self, ticket: str, *, status: int | None = None, **usage: Unpack[Usage]) -> bool:
        """Call settle without blocking the asyncio event loop."""
        return await asyncio.wrap_future(self._executor.submit(partial(self.settle, ticket, status=status, **usage)))

    def close(self) -> None:
        """Wait for asynchronous calls in flight, and close every connection."""
        self._executor.shutdown()
        for worker in self._workers:
            worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def _apply_failure_mode(self) -> Decision:
        if self._fails_open:
            return Decision(allowed=True, degraded=True)
        return Decision(
            allowed=False,
            degraded=True,
            reason="store_unavailable",
            retry_after_seconds=RETRY_DELAY_SECONDS,
            headers={"Retry-After": str(RETRY_DELAY_SECONDS)},
        )

    def _post_with_failover(self, path: str, fields: Mapping[str, object], decode: Callable[[Reply], Result]) -> Result:
        """Post to each worker in round-robin order, until one rejects the request or decode accepts its reply."""
        body = json.dumps({name: value for name, value in fields.items() if value is not None}).encode()
        if len(body) > MAX_BODY_BYTES:
            raise create_field_error("body", f"longer than {MAX_BODY_BYTES} bytes")
        deadline = time.monotonic() + 2 * self._timeout
        first_index = next(self._call_counter) % len(self._workers)
        for worker in self._workers[first_index:] + self._workers[:first_index]:
            timeout = min(self._timeout, deadline - time.monotonic())
            if timeout < self._timeout / 2:  # a much shorter timeout would mark a healthy worker as failed
                break
            if not worker.allow_request():
                continue
            try:
                result = decode(require_success(worker.post_body(path, body, timeout)))
            except (OSError, HTTPException) as error:
                worker.record_failure(error)
                continue
            except (RequestError, UnavailableError):
                worker.record_success()
                raise
            worker.record_success()
            return result
        raise UnavailableError("no worker responded")


def require_success(reply: Reply) -> Reply:
    """Return a reply of status 200 or 429, and raise for any other."""
    if reply.status in (200, 429):
        return reply
    failure = parse_object(reply.body)
    message = failure.get("message", f"status {reply.status}")
    if 400 <= reply.status < 500:
        raise RequestError(message, reply.status, failure.get("error"), failure.get("field"))
    if failure.get("error") == "store_unavailable":
        raise UnavailableError(message)
    raise HTTPException(message)


def parse_object(body: bytes) -> dict[str, Any]:
    """Return an empty dict for a body that is not a JSON object, such as a balancer's error page."""
    try:
        value = json.loads(body)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def decode_decision(reply: Reply) -> Decision:
    fields = {name: value for name, value in parse_object(reply.body).items() if name in DECISION_FIELDS}
    if not isinstance(fields.get("allowed"), bool):
        raise HTTPException("the reply is not a decision")
    if fields.get("degraded") and not fields.get("rule"):
        raise HTTPException("the worker has no rules yet")
    headers = {name: value for name in DECISION_HEADERS if (value := reply.headers.get(name))}
    return Decision(**fields, headers=headers)


def decode_counted(reply: Reply) -> bool:
    counted = parse_object(reply.body).get("counted")
    if not isinstance(counted, bool):
        raise HTTPException("the reply is not the result of a settlement")
    return counted
