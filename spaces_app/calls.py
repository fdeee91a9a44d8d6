"""How the browser calls the server. It sends all that a call needs, so the server keeps nothing about a visitor."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from typing import Any

Request = Mapping[str, Any]

# The page's own events are not part of the API.
PRIVATE: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden"}
ANALYSIS_QUEUE: dict[str, Any] = {"concurrency_id": "analysis", "concurrency_limit": 4}
GENERATION_QUEUE: dict[str, Any] = {"concurrency_id": "generation", "concurrency_limit": 8}


def server_function(function: Callable[[Request], Any]) -> Callable[[Request], Awaitable[dict[str, Any]]]:
    """Wrap a function for `ask` in `page.js`, which gets its `value` or why it refused. These bypass the queue."""
    threads = ThreadPoolExecutor(ANALYSIS_QUEUE["concurrency_limit"])

    @wraps(function)
    async def call(request: Request) -> dict[str, Any]:
        try:
            return {"value": await asyncio.wrap_future(threads.submit(function, request))}
        except ValueError as error:
            return {"error": str(error)}

    return call
