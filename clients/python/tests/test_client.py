"""What the shared scenarios cannot express: option validation, and replies that come from a balancer."""

import threading
import unittest
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from unittest import mock

from weir_client import Client, Decision, RequestError
from weir_client.asgi import RateLimitMiddleware

WORKERS = ["http://127.0.0.1:8081"]


class ClientTest(unittest.TestCase):
    status = 200
    body = b'{"allowed":true}'

    def setUp(self) -> None:
        test = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                self.rfile.read(int(self.headers["Content-Length"]))
                self.send_response_only(test.status)
                self.end_headers()
                self.wfile.write(test.body)

        server = self.enterContext(HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        self.addCleanup(server.shutdown)
        self.url = f"http://127.0.0.1:{server.server_port}"

    def create_client(self) -> Client:
        return self.enterContext(Client([self.url], timeout=60))

    def test_invalid_options_name_the_option(self) -> None:
        cases: list[tuple[str, Any]] = [
            ("workers", []),
            ("workers", WORKERS[0]),
            ("workers", ["localhost:8081"]),
            ("timeout", 0),
            ("on_failure", "local"),
            ("token", "a\n"),
        ]
        for name, value in cases:
            options: dict[str, Any] = {"workers": WORKERS, name: value}
            with self.subTest(options), self.assertRaisesRegex(ValueError, name):
                Client(**options)
        with self.assertRaisesRegex(ValueError, "cors_origins"):
            RateLimitMiddleware(mock.AsyncMock(), Client(WORKERS), cors_origins=["*"])

    def test_every_4xx_is_a_rejection(self) -> None:
        self.body = b"<html>"
        for status in (400, 401, 403, 404, 413, 431):
            self.status = status
            with self.assertRaises(RequestError) as raised:
                self.create_client().check()
            self.assertEqual(raised.exception.status, status)

    def test_reply_that_is_not_a_decision_applies_failure_mode(self) -> None:
        for status, body in ((502, b"<html>"), (200, b"<html>"), (200, b"null"), (200, b"{}"), (200, b"\xff")):
            self.status = status
            self.body = body
            with self.assertLogs("weir_client"):
                self.assertEqual(self.create_client().check(), Decision(allowed=True, degraded=True))

    def test_refusal_is_falsy(self) -> None:
        self.status = 429
        self.body = b'{"allowed":false,"reason":"limit","a_future_field":1}'
        self.assertFalse(self.create_client().check())

    def test_failed_worker_is_skipped_for_a_second_and_then_probed(self) -> None:
        client = self.create_client()
        with mock.patch("time.monotonic", return_value=0) as clock, self.assertLogs("weir_client") as logs:
            self.status = 502
            client.check()
            self.status = 200
            clock.return_value = 0.999
            self.assertTrue(client.check().degraded)
            clock.return_value = 1
            self.assertFalse(client.check().degraded)
        self.assertEqual([record.levelname for record in logs.records], ["WARNING", "INFO"])
