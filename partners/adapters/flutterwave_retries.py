"""A retry made at Flutterwave is a transfer of its own, `<reference>_RETRY_<n>`. It may pay while ours reads FAILED."""

import re
from decimal import Decimal
from typing import Any

import msgspec

from partners.rules import Response

_SUFFIX = re.compile("(_RETRY_[0-9]+)+$")
_decoder = msgspec.json.Decoder(float_hook=Decimal)
_encoder = msgspec.json.Encoder(decimal_format="number")


def original_of(reference: str) -> str:
    return _SUFFIX.sub("", reference)


def failed_id(listing: Response) -> int | None:
    """Flutterwave's id for the transfer in a check's reply, if it has failed. Its retries may be listed beside it."""
    rows = _rows(_document(listing)) if listing.status == 200 else []
    if len(rows) > 1:
        rows = [row for row in rows if not _SUFFIX.search(str(row.get("reference")))]
    match rows:
        case [{"status": "FAILED", "id": int(id_)}]:
            return id_
    return None


def with_retries(listing: Response, retries: Response) -> Response:
    """One reply that holds both. A transfer that is in both lists is kept only among the retries."""
    document, attempts = _document(listing), _document(retries)
    ids = [row.get("id") for row in _rows(attempts)]
    rest = [row for row in _rows(document) if row.get("id") not in ids or row.get("id") == failed_id(listing)]
    match document:
        case {"meta": {"page_info": {"total": int(total)} as page}}:
            page["total"] = total - (len(document["data"]) - len(rest))
    merged = _encoder.encode(document | {"data": rest, "retries": attempts})
    return Response(retries.status, merged.decode(), retries.retry_after)


def _document(response: Response) -> dict[str, Any]:
    try:
        document = _decoder.decode(response.body)
    except (ValueError, ArithmeticError, RecursionError):
        document = None
    return document if isinstance(document, dict) else {"text": response.body}


def _rows(document: dict[str, Any]) -> list[dict[str, Any]]:
    rows = document.get("data")
    return rows if isinstance(rows, list) and all(isinstance(row, dict) for row in rows) else []
