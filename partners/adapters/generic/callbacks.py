"""The HMAC on a partner's callbacks."""

import re
import time
from collections.abc import Mapping
from datetime import datetime
from functools import partial

import msgspec
from msgspec.structs import replace

from partners.adapters.base import Callback
from partners.adapters.generic.placeholders import known_names
from partners.adapters.generic.reader import OptionsReader
from partners.adapters.generic.templates import PLACEHOLDER, header_name
from partners.adapters.signatures import has_hmac

MAX_AGE_SECONDS = 300  # an older callback may be a replay, so it only prompts a check


def check_options(reader: OptionsReader) -> None:
    reader.parsed("signature_header", header_name)
    reader.parsed("timestamp_header", header_name)
    reader.parsed("callback_reply", _json)
    names = reader.parsed("signed_text", partial(known_names, allowed=("body", "timestamp")))
    if names is None:
        return
    if "body" not in names:
        reader.refuse("signed_text", "It must hold {{body}}. A signature that leaves it out proves nothing about it.")
    elif "timestamp" in names and not reader["timestamp_header"]:
        reader.refuse("timestamp_header", "Say which header holds the {{timestamp}} that is signed.")
    elif "timestamp" not in names and reader["timestamp_header"]:
        reader.refuse("signed_text", "Say where the timestamp stands, such as {{timestamp}}.{{body}}")


def is_signed(options: Mapping[str, str], callback: Callback, secret: str) -> bool:
    timestamp = callback.headers.get(options["timestamp_header"].lower(), "")
    if options["timestamp_header"] and not _is_recent(timestamp):
        return False
    values = {"body": callback.body, "timestamp": timestamp.encode(errors="replace")}
    pieces = PLACEHOLDER.split(options["signed_text"])  # text and names by turns
    signed = b"".join(values[piece] if position % 2 else piece.encode() for position, piece in enumerate(pieces))
    return has_hmac(
        replace(callback, body=signed),
        options["signature_header"],
        secret,
        options["signature_hash"],
        "hex" if options["signature_encoding"] == "hex" else "base64",
        options["signature_prefix"],
    )


def _is_recent(timestamp: str) -> bool:
    """Unix seconds or milliseconds, or RFC 3339."""
    if re.fullmatch("[0-9]{10}([0-9]{3})?", timestamp):
        seconds = float(timestamp[:10])
    else:
        try:
            moment = datetime.fromisoformat(timestamp)
        except ValueError:
            return False
        seconds = moment.timestamp() if moment.tzinfo else 0
    return abs(time.time() - seconds) <= MAX_AGE_SECONDS


def _json(text: str) -> None:
    try:
        msgspec.json.decode(text)
    except (ValueError, RecursionError):
        raise ValueError('Give JSON, such as {"received": true}.') from None
