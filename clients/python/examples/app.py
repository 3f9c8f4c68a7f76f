import os

from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from weir_client import Client, asgi

workers = os.environ.get("WEIR_WORKERS", "http://127.0.0.1:8081").split(",")
app = Starlette(routes=[Route("/", lambda request: PlainTextResponse("hello"))])
app.add_middleware(asgi.RateLimitMiddleware, client=Client(workers))
