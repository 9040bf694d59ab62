"""Finds one currency's balance in a reply."""

import re
from collections.abc import Mapping
from decimal import Decimal

import jmespath
import msgspec

from partners.adapters.generic.reader import OptionsReader, place
from partners.adapters.generic.requests import RequestTemplate
from partners.codes import EXPONENTS
from partners.rules import as_text

_json = msgspec.json.Decoder(float_hook=Decimal)
_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,8})?")


def check_options(reader: OptionsReader, request: RequestTemplate) -> None:
    reader.parsed("balance_at", place)
    reader.parsed("balance_currency_at", place)
    if (
        reader["balance_at"]
        and reader.is_sound("balance_")
        and not (reader["balance_currency_at"] or request.has("currency"))
    ):
        reader.refuse(
            "balance_currency_at", "The request names no {{currency}}, so the reply must. Or give it as 'NGN'."
        )


def read_balance(options: Mapping[str, str], body: str, currency: str) -> Decimal | None:
    """Raises `ValueError`."""
    document = _json.decode(body)
    amounts = _listed(options["balance_at"], document)
    currencies = _listed(options["balance_currency_at"] or f"'{currency}'", document)
    ours = [amount for amount, its in zip(amounts, currencies, strict=True) if its.upper() == currency]
    if len(ours) != 1 or not _NUMBER.fullmatch(ours[0]):
        return None
    return Decimal(ours[0]).scaleb(-EXPONENTS[currency] if options["amount_units"] == "minor" else 0)


def _listed(path: str, document: object) -> list[str]:
    found = jmespath.search(path, document)
    return [as_text(each) for each in (found if isinstance(found, list) else [found])]
