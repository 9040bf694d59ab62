"""The one way to read a statement, whatever its format."""

import io
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from payouts.reconcile.formats.contents import AMOUNT, LINES, Contents, Section, StatementError, Total

KINDS = {"paid": "payment", "success": "payment", "completed": "payment", "failed": "failed", "pending": "pending"}


def read_statement(data: bytes, zone: ZoneInfo, mappings: Sequence[dict[str, Any]] = ()) -> Contents:
    try:
        table = pl.read_csv(io.BytesIO(data), infer_schema=False)
        defaults = {"status": "paid", "fee": None, "partner_reference": None}
        table = table.with_columns(pl.lit(v, pl.String).alias(k) for k, v in defaults.items() if k not in table.columns)
        has_times = len(table["date"][0]) > 10
        moments = table["date"].str.to_datetime()
        at = (
            moments.dt.convert_time_zone(zone.key)
            if "UTC" in str(moments.dtype)
            else moments.dt.replace_time_zone(zone.key)
        )
        lines = table.with_columns(
            row=pl.int_range(2, pl.len() + 2),
            section=pl.col("currency").rank("dense") - 1,
            day=at.dt.date(),
            at=at.dt.convert_time_zone("UTC") if has_times else None,
            kind=pl.col("status").replace_strict(KINDS | {"returned": "return"}),
            amount=pl.when(status="returned")
            .then(pl.col("amount").cast(AMOUNT))
            .otherwise(-pl.col("amount").cast(AMOUNT)),
            fee=pl.col("fee").cast(AMOUNT).fill_null(0),
        )
    except pl.exceptions.PolarsError as error:
        raise StatementError(f"This is not a plain statement. {error}") from None
    lines = lines.select((pl.col(k) if k in lines.columns else pl.lit(None)).cast(v).alias(k) for k, v in LINES.items())
    since = lines["at"].min() if has_times else datetime.combine(lines["day"].min(), time(), zone)
    until = (
        lines["at"].max() + timedelta(seconds=1)
        if has_times
        else datetime.combine(lines["day"].max() + timedelta(1), time(), zone)
    )
    booked = lines.filter(pl.col("kind").is_in(["payment", "return"]))
    totals = {
        currency: Total(
            -part["amount"].filter(part["amount"] < 0).sum(), Decimal(part["amount"].filter(part["amount"] > 0).sum())
        )
        for (currency,), part in booked.group_by("currency")
    }
    sections = [Section("", currency, since, until) for currency in lines["currency"].unique().sort()]
    return Contents("Plain statement", "plain", lines, sections, len(booked), totals)
