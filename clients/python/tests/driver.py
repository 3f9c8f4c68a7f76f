"""The Python side of the scenarios in ../../testdata. clients/driver_test.go describes the routes."""

import asyncio
import dataclasses
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket
from weir_client import Check, Client, RequestError, UnavailableError
from weir_client.asgi import RateLimitMiddleware, set_cost, set_units


class Driver:
    client: Client
    middleware: RateLimitMiddleware

    def __init__(self) -> None:
        self.release = asyncio.Event()
        self.held_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not scope["path"].startswith("/driver/"):
            await self.middleware(scope, receive, send)
            return
        try:
            result = await self.run_command(
                scope["path"].removeprefix("/driver/"), await Request(scope, receive).json()
            )
        except RequestError as error:
            result = {"failure": error.code, "field": error.field}
        except UnavailableError:
            result = {"failure": "unavailable"}
        await JSONResponse(result)(scope, receive, send)

    async def run_command(self, command: str, body: dict[str, Any]) -> dict[str, Any]:
        match command:
            case "configure":
                timeout = body["timeout_ms"] / 1000
                self.client = Client(
                    body["workers"], token=body["token"], timeout=timeout, on_failure=body["on_failure"]
                )
                self.middleware = RateLimitMiddleware(
                    self.handle_request, self.client, describe=describe_tenant, cors_origins=body["cors_origins"]
                )
            case "check":
                return dataclasses.asdict(await self.client.check_async(**body))
            case "settle":
                return {"counted": await self.client.settle_async(**body)}
            case "held":
                return {"count": self.held_count}
            case "release":
                self.release.set()
                self.release = asyncio.Event()
        return {}

    async def handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            websocket = WebSocket(scope, receive, send)
            await websocket.accept()
            await websocket.receive()
            return
        query = Request(scope).query_params
        if "hold" in query:
            self.held_count += 1
            await self.release.wait()
            self.held_count -= 1
        if "fail" in query:
            raise RuntimeError("the handler failed")
        if "cost" in query:
            set_cost(scope, int(query["cost"]))
        if "tokens" in query:
            set_units(scope, {"tokens": int(query["tokens"])})
        name, _, value = query.get("header", "Test-Header:1").partition(":")
        await PlainTextResponse("handled", int(query.get("status", 200)), {name: value})(scope, receive, send)


def describe_tenant(scope: Scope) -> Check:
    return Check(tenant=dict(scope["headers"]).get(b"test-tenant", b"").decode())


app = Driver()
