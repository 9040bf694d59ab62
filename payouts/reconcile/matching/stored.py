"""Reads stored lines back into a frame."""

from collections.abc import Mapping

import polars as pl

from payouts.reconcile.formats.contents import LINES
from payouts.reconcile.matching.frames import fetch

LINE = ["statement_id", "number"]
STORED = pl.Schema(
    {
        "statement_id": pl.Int64(),
        "number": pl.Int32(),
        **{name: kind for name, kind in LINES.items() if name != "section"},
        "our_account": pl.String(),
        "status": pl.String(),
        "payout_id": pl.String(),
        "transfer_number": pl.Int32(),
    }
)


def stored_lines(partner: str, condition: str, parameters: Mapping[str, object]) -> pl.DataFrame:
    """Those that count, with their statement's `layout`. The condition may use `l` and `s`."""
    sql = f"""
        SELECT {", ".join(f"l.{name}" for name in STORED)}, s.layout
        FROM payouts_statement AS s JOIN payouts_line AS l ON l.statement_id = s.id
        WHERE s.partner = %(partner)s AND s.counts AND {condition}"""
    return fetch(sql, {"partner": partner, **parameters}, pl.Schema({**STORED, "layout": pl.String()})).sort(LINE)
