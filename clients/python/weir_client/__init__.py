"""Client for the Weir rate limiter. The ASGI middleware is in weir_client.asgi."""

from ._client import Client
from ._types import Check, Decision, RenderedResponse, RequestError, UnavailableError, Usage

__all__ = ["Check", "Client", "Decision", "RenderedResponse", "RequestError", "UnavailableError", "Usage"]
