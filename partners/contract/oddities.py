"""Replies that no vendor means, and a twin that says too much."""

import json
from collections.abc import Iterator

from aiohttp import web

from partners.sandbox.books import Books
from partners.sandbox.vendor import Handler, Vendor, json_reply

STATUSES = (200, 201, 202, 204, 302, 400, 401, 403, 404, 409, 422, 429, 500, 502, 503)
JUNK = (
    *("", "OK", "null", "0", "true", "{}", "[null]", "[{}]", '{"data": {}}', '{"data": [{}]}', '{"status": "NEW_ONE"}'),
    *("<html><body>Not Found</body></html>", "SUCCESS: paid, completed, processed", "FAILED: not found"),
)


def spoilt(body: str) -> Iterator[str]:
    """A real reply, cut short, inside a proxy's page, and with every value a new one."""
    yield body[:-1]
    yield f"<html><pre>{body}</pre></html>"
    if body:
        yield json.dumps(_renewed(json.loads(body)))


def _renewed(value: object) -> object:
    if isinstance(value, dict):
        return {name: _renewed(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_renewed, value))
    return "A_NEW_VALUE" if isinstance(value, str) else 7654321 if type(value) in (int, float) else value


def echoing(twin: type[Vendor]) -> type[Vendor]:
    """It refuses each send and check with an error that quotes the whole request."""

    def echo(handler: Handler) -> Handler:
        async def handle(request: web.Request, books: Books) -> web.Response:
            before, body = len(books.requests), await request.text()
            response = await handler(request, books)
            if not any(each.kind in ("send", "check") for each in list(books.requests)[before:]):
                return response
            heard = {"url": str(request.url), "headers": dict(request.headers)}
            heard["body"] = json.loads(body) if body.startswith("{") else body
            return json_reply({"message": " ".join(request.headers.values()), "echo": heard}, 400)

        return handle

    def routes(self: Vendor) -> list[tuple[str, str, Handler]]:
        return [(method, path, echo(handler)) for method, path, handler in twin.routes(self)]

    return type("Echoing", (twin,), {"routes": routes})
