"""The one function that talks to a partner, or to a webhook endpoint."""

import re
import ssl
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

import msgspec

from partners.errors import ErrorCode, PartnerError
from partners.rules import Response
from partners.xml_trees import decode_reply

if TYPE_CHECKING:  # every process imports the adapters, and few make a call
    import aiohttp

MAX_REPLY_BYTES = 256 * 1024  # far above any vendor's reply; the rest of a longer one is left unread
KEEP_ALIVE_SECONDS = 4  # below common servers' own limit, since a send on a closing connection is in doubt
_CERTIFICATE_ALERT = re.compile("ALERT_(BAD_CERTIFICATE|CERTIFICATE_[A-Z]+|UNKNOWN_CA|UNSUPPORTED_CERTIFICATE)")


class Transport(msgspec.Struct, frozen=True):
    tls: ssl.SSLContext | None = None
    proxy: str | None = None


DIRECT = Transport()


class Request(msgspec.Struct, frozen=True):
    # aiohttp repeats a PUT by itself when a connection drops, and never a POST. A send must be a POST.
    method: Literal["GET", "POST"]
    path: str
    headers: Mapping[str, str] = {}
    json: object = None
    body: bytes | None = None  # in place of `json`, with its own Content-Type among the headers


class NeverSentError(PartnerError):
    """The request provably did not leave us."""


def open_session() -> "aiohttp.ClientSession":
    import aiohttp

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "payoutdesk"},
    )


async def exchange(
    session: "aiohttp.ClientSession", base_url: str, request: Request, seconds: float, via: Transport = DIRECT
) -> Response:
    """Makes the request once, and follows no redirect. Raises `PartnerError` where no whole reply comes."""
    import aiohttp

    headers, data = request.headers, request.body
    if request.json is not None:
        headers, data = {**headers, "Content-Type": "application/json"}, msgspec.json.encode(request.json)
    # Connecting has a shorter limit of its own, because only that one proves that nothing left.
    timeout = aiohttp.ClientTimeout(total=seconds, connect=seconds / 2)
    try:
        async with session.request(
            request.method,
            base_url + request.path,
            headers=headers,
            data=data,
            timeout=timeout,
            allow_redirects=False,
            ssl=via.tls or True,
            proxy=via.proxy,
        ) as reply:
            body = b""
            while not reply.content.at_eof() and len(body) < MAX_REPLY_BYTES:
                body += await reply.content.read(MAX_REPLY_BYTES - len(body))
            text = decode_reply(body, reply.headers.get("Content-Type", ""))
            return Response(reply.status, text, reply.headers.get("Retry-After", ""))
    except aiohttp.ClientHttpProxyError as error:  # it opened no tunnel
        code = ErrorCode.AUTH if error.status in (403, 407) else ErrorCode.PARTNER_OUTAGE
        raise NeverSentError(code, f"The proxy would not connect to the partner (HTTP {error.status}).") from None
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        raise NeverSentError(
            *_refused_certificate(error) or (ErrorCode.PARTNER_OUTAGE, f"Could not connect: {error}")
        ) from error
    except TimeoutError as error:
        raise PartnerError(ErrorCode.TIMEOUT, f"No reply within {seconds:g} seconds.") from error
    except (aiohttp.ClientError, OSError) as error:
        # Only the kind of error is kept: its text can quote the request's headers.
        message = f"The connection broke before the reply was complete ({type(error).__name__})."
        raise PartnerError(*_refused_certificate(error) or (ErrorCode.TIMEOUT, message)) from error


def _refused_certificate(error: Exception) -> tuple[ErrorCode, str] | None:
    """In TLS 1.3 that comes only once the request is written."""
    alert = _CERTIFICATE_ALERT.search(str(error))
    return alert and (ErrorCode.AUTH, f"The partner refused our client certificate ({alert[1].lower()}).")
