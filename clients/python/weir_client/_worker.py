import http.client
import logging
import os
import ssl
import threading
import time
from collections import deque
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

# The worker's limit on a request body. No reply is larger.
MAX_BODY_BYTES = 1 << 20
# How long a failed worker is skipped. An outage then costs one timeout a second, not one per check.
RETRY_DELAY_SECONDS = 1
# Below the worker's idle timeout of 5 minutes, so that the client closes first.
IDLE_TIMEOUT_SECONDS = 90

logger = logging.getLogger("weir_client")


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


class IdleConnection(NamedTuple):
    connection: http.client.HTTPConnection
    expires_at: float
    # A forked process must not use its parent's socket.
    process_id: int


class Worker:
    """One remote worker, with its connection pool and circuit breaker. It is thread-safe."""

    def __init__(self, url: str, token: str | None, ssl_context: ssl.SSLContext | None) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError(f"workers: {url!r} is not a URL such as http://10.0.0.7:8081")
        self._url = url
        self._path_prefix = parts.path.removesuffix("/")
        self._create_connection = partial(http.client.HTTPConnection, parts.hostname, parts.port or 80)
        if parts.scheme == "https":
            context = ssl_context or ssl.create_default_context()
            self._create_connection = partial(
                http.client.HTTPSConnection, parts.hostname, parts.port or 443, context=context
            )
        self._headers = {"Content-Type": "application/json"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        self._idle_connections: deque[IdleConnection] = deque()
        self._lock = threading.Lock()
        self._retry_at: float | None = None  # None while the worker is healthy

    def allow_request(self) -> bool:
        """Report whether the worker is healthy, or this is the one probe after RETRY_DELAY_SECONDS."""
        with self._lock:
            if self._retry_at is None:
                return True
            if time.monotonic() < self._retry_at:
                return False
            self._retry_at = time.monotonic() + RETRY_DELAY_SECONDS
            return True

    def record_success(self) -> None:
        with self._lock:
            if self._retry_at is not None:
                logger.info("rate-limit worker %s has recovered", self._url)
            self._retry_at = None

    def record_failure(self, error: Exception) -> None:
        with self._lock:
            if self._retry_at is None:
                logger.warning("rate-limit worker %s is unavailable: %r", self._url, error)
            self._retry_at = time.monotonic() + RETRY_DELAY_SECONDS

    def post_body(self, path: str, body: bytes, timeout: float) -> Reply:
        """Post body. The connection and the wait for the reply share timeout, which is in seconds."""
        deadline = time.monotonic() + timeout
        while connection := self._take_idle_connection():
            with suppress(ConnectionError, ssl.SSLEOFError):  # the worker has closed the idle connection
                return self._send_request(connection, path, body, deadline)
        return self._send_request(self._create_connection(timeout=timeout), path, body, deadline)

    def close(self) -> None:
        while connection := self._take_idle_connection():
            connection.close()

    def _take_idle_connection(self) -> http.client.HTTPConnection | None:
        with suppress(IndexError):
            while True:
                idle = self._idle_connections.pop()
                if idle.process_id == os.getpid() and time.monotonic() < idle.expires_at:
                    return idle.connection
                idle.connection.close()
        return None

    def _send_request(self, connection: http.client.HTTPConnection, path: str, body: bytes, deadline: float) -> Reply:
        try:
            if connection.sock is None:
                connection.connect()
            # A timeout of 0 would make the socket non-blocking.
            connection.sock.settimeout(max(deadline - time.monotonic(), 0.001))
            timeout_header = {"Weir-Timeout": f"{max(deadline - time.monotonic(), 0.001):.3f}s"}
            connection.request("POST", self._path_prefix + path, body, self._headers | timeout_header)
            response = connection.getresponse()
            reply = Reply(response.status, response.headers, response.read(MAX_BODY_BYTES))
        except BaseException:
            connection.close()
            raise
        if response.will_close or not response.isclosed():
            connection.close()
        else:
            expires_at = time.monotonic() + IDLE_TIMEOUT_SECONDS
            self._idle_connections.append(IdleConnection(connection, expires_at, os.getpid()))
        return reply
