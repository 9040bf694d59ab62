"""A partner's send, check and balance requests, from its options."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from partners.adapters.generic.placeholders import ACCOUNTS, ALLOWED, ANYWHERE, REFERENCES, braced, known_names
from partners.adapters.generic.reader import OptionsReader
from partners.adapters.generic.templates import (
    CONTENT_TYPES,
    NUMBERS,
    Body,
    Form,
    Headers,
    Json,
    Path,
    Values,
    header_name,
)
from partners.http import Request

_BODIES: dict[str, Callable[[str], Body]] = {"json": Json, "form": Form}


@dataclass(frozen=True)
class RequestTemplate:
    method: Literal["GET", "POST"]
    path: Path
    headers: Headers
    content_type: str
    body: Body | None
    names: tuple[str, ...]  # of its placeholders

    def fill(self, values: Values) -> Request:
        path, headers = self.path.fill(values), self.headers.fill(values)
        if self.body is None:
            return Request(self.method, path, headers)
        if "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = self.content_type
        return Request(self.method, path, headers, body=self.body.fill(values).encode())

    def has(self, *names: str) -> list[str]:
        return [name for name in names if name in self.names]


class Requests:
    """Good only where the reader has found no problem."""

    def __init__(self, reader: OptionsReader) -> None:
        reader.parsed("auth_header", header_name)
        reader.parsed("token_path", partial(known_names, allowed=()))
        reader.parsed("token_path", Path)
        taken = ("Authorization", reader["auth_header"])
        common = reader.parsed("headers", partial(known_names, allowed=ANYWHERE)) or []
        self.headers = reader.parsed("headers", partial(Headers, taken=taken)) or Headers("")
        if "content-type" in map(str.lower, self.headers.written):
            reader.refuse("headers", "Content-Type follows from each body's format, or goes in that request's headers.")
        self.send, self.check, self.balance = (
            _template(reader, name, (*taken, *self.headers.written)) for name in ("send", "check", "balance")
        )
        self.names = {*common, *self.send.names, *self.check.names, *self.balance.names}
        self._demand_essentials(reader)

    def _demand_essentials(self, reader: OptionsReader) -> None:
        keys = self.check.has(*REFERENCES)
        if reader.is_sound("check_") and len(keys) != 1:
            either = " or ".join(map(braced, REFERENCES))
            reader.refuse("check_path", f"The check must carry either {either}, in its path, headers or body.")
        if not reader.is_sound("send_"):
            return
        essentials = {"reference that the check asks by": keys or REFERENCES, "amount": NUMBERS, "account": ACCOUNTS}
        lacks = [
            f"The send must carry the {what}: {' or '.join(map(braced, names))}."
            for what, names in essentials.items()
            if not self.send.has(*names)
        ]
        if lacks:
            reader.refuse("send_body", " ".join(lacks))


def _template(reader: OptionsReader, name: str, taken: tuple[str, ...]) -> RequestTemplate:
    known = partial(known_names, allowed=ALLOWED[name])
    names = [each for part in ("path", "headers", "body") for each in reader.parsed(f"{name}_{part}", known) or ()]
    body_format = reader[f"{name}_format"] or "json"
    return RequestTemplate(
        "GET" if reader.options.get(f"{name}_method") == "GET" else "POST",
        reader.parsed(f"{name}_path", Path) or Path("/"),
        reader.parsed(f"{name}_headers", partial(Headers, taken=taken)) or Headers(""),
        CONTENT_TYPES[body_format],
        reader.parsed(f"{name}_body", _BODIES[body_format]),
        tuple(dict.fromkeys(names)),
    )
