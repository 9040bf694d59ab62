"""Masks accounts in finished text, whichever field they were typed into.

A reference or a receipt can look just like an account, and its reader needs it whole. So each number is looked up among
the accounts that payouts have had. An IBAN, and a phone number with its plus, are masked whoever they belong to.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

import phonenumbers
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from stdnum import iban

from payouts.store import db
from payouts.store.search_terms import account_terms
from payouts.tables.writing import ROWS_PER_PIECE, CsvResponse, Rows, csv_pieces

UNMASKED_CHARACTERS = 3
MIN_ACCOUNT_DIGITS = 5
MIN_EMBEDDED_DIGITS = 9  # inside a longer number, fewer would often match by chance
MAX_EMBEDDED_DIGITS = 24
MAX_ACCOUNT_CHARACTERS = 64
PUNCTUATION = r"\-\u2010-\u2015\u2212./()"  # within an account. Phones and word processors have dashes of their own.

_OUR_FIGURES = (
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
    r"|\b20[0-9]{2}-[01][0-9]-[0-3][0-9](?![0-9-])"
    r"|(?<![0-9,])[0-9]{1,3}(?:,[0-9]{3})+(?:\.[0-9]{1,4})?(?![0-9])"
)
# What a page needs in order to work. A field's value may be sent back to us, and must not come back masked.
_OUR_MARKUP = (
    r'<svg\b.*?</svg>|<input\b[^>]*>|<textarea\b.*?</textarea>|<span class="money">[^<]*'
    r'| (?:href|src|action)="[^"?]*| (?:hx-get|datetime|style)="[^"]*|[?;](?:after|before)=[0-9]+(?=[&"])|&#\w+;'
)
_PART = re.compile("[0-9]+|[A-Za-z]+")
# Words and numbers that may be one account. A space joins only numbers, and such short words as an IBAN has.
_RUN = re.compile(
    rf"\+?[A-Za-z0-9]+(?:(?:[{PUNCTUATION}_@]{{1,2}}|[{PUNCTUATION}\s]{{1,4}}(?=[A-Za-z]{{0,4}}[0-9]|[A-Z]{{1,4}}\b))"
    r"[A-Za-z0-9]+)*"
)
_MAY_HOLD_ACCOUNT = re.compile(rf"@|(?:[0-9][^0-9]*){{{MIN_ACCOUNT_DIGITS}}}")
_MAY_HAVE_COUNTRY_CODE = re.compile(r"\+|[0-9]{3}")
_IBAN = re.compile("[A-Za-z]{2}[0-9]{2}.{11}")
_KNOWN = """
    SELECT wanted FROM unnest($1::text[]) AS wanted,
    LATERAL (SELECT FROM payouts_searchterm WHERE term = wanted LIMIT 1) AS found"""

Span = tuple[int, int]


def masked(account: str) -> str:
    return f"•••{account[-UNMASKED_CHARACTERS:]}" if len(account) > 2 * UNMASKED_CHARACTERS else "•••"


def mask_response(request: HttpRequest, response: HttpResponseBase) -> None:
    if isinstance(response, CsvResponse):
        response.streaming_content = csv_pieces(response.headings, _masked_rows(response.rows))
    elif isinstance(response, HttpResponse) and response.get("Content-Type", "").startswith("text/html"):
        # A link to the next page repeats what its reader searched for.
        own = [rf'[?;]{re.escape(each)}(?=[&"])' for each in request.GET.urlencode().split("&") if each]
        (response.content,) = mask_accounts([response.content.decode()], _OUR_MARKUP, *own)


def mask_accounts(texts: Sequence[str], *kept: str) -> list[str]:
    """With one query for them all. What matches a pattern in `kept` stays as it is."""
    scan = re.compile("|".join([*kept, _OUR_FIGURES]), re.DOTALL)
    suspects = {text: list(_suspects(text, scan)) for text in set(texts) if _MAY_HOLD_ACCOUNT.search(text)}
    wanted = {term for found in suspects.values() for _, terms in found for term in terms}
    known = {term for (term,) in db.execute(_KNOWN, [list(wanted)])} if wanted else set()
    shown = {
        text: _with_masks(text, (span for span, terms in found if not terms or not known.isdisjoint(terms)))
        for text, found in suspects.items()
    }
    return [shown.get(text, text) for text in texts]


def _masked_rows(rows: Rows) -> Iterator[list[object]]:
    remaining = iter(rows)
    while piece := list(islice(remaining, ROWS_PER_PIECE)):
        texts = iter(mask_accounts([cell for row in piece for cell in row if isinstance(cell, str)]))
        yield from ([next(texts) if isinstance(cell, str) else cell for cell in row] for row in piece)


def _suspects(text: str, kept: re.Pattern[str]) -> Iterator[tuple[Span, Collection[str]]]:
    """Each place that may hold an account, with the search terms that would show it. None if it plainly is one."""
    for run in _RUN.finditer(kept.sub(lambda found: "\0" * len(found[0]), text)):
        if not _MAY_HOLD_ACCOUNT.search(run[0]):
            continue
        for start, end in _spans(text, *run.span()):
            written = text[start:end]
            if _is_plainly_account(written):
                yield (start, end), ()
            elif _MAY_HOLD_ACCOUNT.search(written) and (terms := account_terms(written)):
                yield (start, end), terms if _MAY_HAVE_COUNTRY_CODE.match(written) else terms[:1]


def _spans(text: str, first: int, last: int) -> Iterator[Span]:
    parts = list(_PART.finditer(text, first, last))
    for place, part in enumerate(parts):
        start = first if place == 0 else part.start()
        ends = (each.end() for each in parts[place : place + MAX_ACCOUNT_CHARACTERS])
        yield from ((start, end) for end in ends if end - start <= MAX_ACCOUNT_CHARACTERS)
        if part[0].isdigit():
            for start in range(part.start(), part.end() - MIN_EMBEDDED_DIGITS + 1):
                ends_within = range(start + MIN_EMBEDDED_DIGITS, min(part.end(), start + MAX_EMBEDDED_DIGITS) + 1)
                yield from ((start, end) for end in ends_within)


def _is_plainly_account(written: str) -> bool:
    if written.startswith("+"):
        return phonenumbers.is_possible_number_string(written, "ZZ")
    return bool(_IBAN.match(written.replace(" ", ""))) and bool(iban.is_valid(written, check_country=False))


def _with_masks(text: str, spans: Iterable[Span]) -> str:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    for start, end in reversed(merged):
        text = f"{text[:start]}{masked(text[start:end])}{text[end:]}"
    return text
