"""The times in a camt file, and the period for which a statement surely lists everything."""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from payouts.reconcile.formats.bank_book import DAY, Account, Period, between_balances
from payouts.reconcile.formats.camt_details import FALSE
from payouts.reconcile.formats.camt_xml import Part

YEARS = range(1900, 2200)

_PAGES = ("/GrpHdr/MsgPgntn", "/StmtPgntn", "/RptPgntn")


class When(NamedTuple):
    day: date
    at: datetime
    is_timed: bool  # midnight is how banks write a day in a field that needs a time


def when_in(text: str, zone: ZoneInfo) -> When | None:
    with suppress(ValueError):
        if (day := date.fromisoformat(text[:10])).year not in YEARS:
            return None
        # A day may have a zone after it, and may end at 24:00.
        written = datetime.fromisoformat(text.replace("T24:", "T00:") if text[10:11] in ("T", " ") else text[:10])
        at = (written if written.tzinfo else written.replace(tzinfo=zone)) + DAY * ("T24:" in text)
        is_timed = any((at.hour, at.minute, at.second))
        return When(at.astimezone(zone).date() if is_timed else day, at.astimezone(UTC), is_timed)
    return None


def creation_of(statement: Part) -> str:
    return statement.get("/CreDtTm") or statement.parent.get("/GrpHdr/CreDtTm")


def is_one_page_of_several(statement: Part) -> bool:
    return any(each.get("/Tp/SubTp/Cd") == "INTM" for each in statement.parts) or any(
        part.get(f"{path}/LastPgInd").lower() in FALSE or part.get(f"{path}/PgNb").lstrip("0") not in ("", "1")
        for part in (statement, statement.parent)
        for path in _PAGES
    )


def period_of(
    statement: Part, account: Account, opening: Part | None, closing: Part | None, zone: ZoneInfo
) -> Period | None:
    began = when_in(opening.get("/Dt/DtTm", "/Dt/Dt"), zone) if opening else None
    ended = when_in(closing.get("/Dt/DtTm", "/Dt/Dt"), zone) if closing else None
    if closing and not ended:
        return None
    period = _stated_period(statement, account, ended, zone)
    if statement.name == "Rpt":  # which may hold only what is new since the last
        period = period if account.ties else None
    elif period is None and began and ended:
        since, until = between_balances(began.day, ended.day, account, zone)
        period = began.at if began.is_timed else since, _just_after(ended.at) if ended.is_timed else until
    if period and (created := when_in(creation_of(statement), zone)) and created.is_timed:
        return period[0], min(period[1], _just_after(created.at))
    return period


def _stated_period(statement: Part, account: Account, closed: When | None, zone: ZoneInfo) -> Period | None:
    """Unless the closing balance is of another time."""
    first, last = when_in(statement.get("/FrToDt/FrDtTm"), zone), when_in(statement.get("/FrToDt/ToDtTm"), zone)
    if first is None or last is None or (closed and abs(last.day - closed.day) > DAY):
        return None
    until, is_end_of_day = _just_after(last.at), "T24:" in statement.get("/FrToDt/ToDtTm")
    if not last.is_timed and (last.at == first.at or (last.day in account.days and not is_end_of_day)):
        until = (last.at.astimezone(zone) + DAY).astimezone(UTC)  # it names the last day, and not the end
    return (first.at, until) if first.at < until else None


def _just_after(at: datetime) -> datetime:
    """A period to 23:59:59 or 23:59:59.999 ends at midnight."""
    return at.replace(microsecond=0) + timedelta(seconds=at.second == 59)
