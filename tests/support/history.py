"""Loads rows of history in the test's own process, as the reader would give them."""

from datetime import timedelta
from decimal import Decimal

import polars as pl

from payouts.base import clock
from payouts.base.progress import StageReporter
from payouts.history import loader
from payouts.imports.frames import HISTORY_ROWS
from payouts.models import Import
from tests.support import statements


def past(number=1, status="paid", *, minutes=0, took=None, **changes):
    """The row of a payout that `statements.row` has the line of. `took` is in seconds."""
    line, sent_at = statements.row(number), statements.days_ago(10) + timedelta(minutes=minutes)
    return {
        "reference": f"theirs-{number}",
        "amount": Decimal(line["amount"]),
        "currency": line["currency"],
        "partner": "main",
        "transfer": line["reference"],
        "status": status,
        "sent_at": sent_at,
        "finished_at": took and sent_at + timedelta(seconds=took),
    } | changes


def chunks_of(*rows):
    return [pl.DataFrame([{"row": number, **row} for number, row in enumerate(rows, 2)], schema=HISTORY_ROWS)]


def begun(name="export.csv"):
    given = {"file": "0" * 32, "sha256": "", "uploaded_at": clock.now(), "uploaded_by": "finance"}
    return Import.objects.create(kind="history", name=name, state="importing", **given)


def load(*rows, upload=None):
    """The dry run has to say what the load then does. The import keeps that as its `tally`."""
    upload, chunks = upload or begun(), chunks_of(*rows)
    upload.tally = loader.check(upload, chunks)
    assert not upload.tally.bad_rows
    assert loader.load(upload, chunks) == upload.tally
    _conclude(upload, "imported")
    return upload


def withdraw(upload):
    assert loader.obstacle_to_withdrawing(upload) == ""
    Import.objects.filter(pk=upload.pk).update(state="withdrawing", counts=False)
    loader.withdraw(upload, StageReporter())
    _conclude(upload, "withdrawn")


def _conclude(upload, state):
    Import.objects.filter(pk=upload.pk).update(state=state, counts=state == "imported")
    loader.draw_conclusions(upload, StageReporter())
