"""The frames that the readers give to the loaders. Every cell has been checked, and an empty one is null."""

import polars as pl

from payouts.tables.amounts import AMOUNT
from payouts.tables.dates import TIMESTAMP

# A row is one transfer. Payouts come in the order in which they were first sent, to the hour.
# A payout's rows are next to each other, by `sent_at` and then by `row`, and have one amount and
# currency. Several with the same `partner` and `transfer` are what was known of that transfer at different times.
HISTORY_ROWS = pl.Schema(
    {
        "row": pl.Int32(),  # as a spreadsheet numbers it
        "reference": pl.String(),
        "amount": AMOUNT,  # above zero, with no more decimals than its currency has
        "currency": pl.String(),  # perhaps a withdrawn one
        "partner": pl.String(),  # the slug of one that exists
        "transfer": pl.String(),  # the reference, where the file gives none
        "status": pl.String(),  # paid, failed, returned, pending or unknown
        "sent_at": TIMESTAMP,  # not in the future
        # The rest may be null.
        "finished_at": TIMESTAMP,  # not before `sent_at`
        "is_timed": pl.Boolean(),  # false where the two do not show how long it took, as mere days do not
        "receipt": pl.String(),
        "error": pl.String(),  # an `ErrorCode`, which is `unrecognised` for words that we do not know
        "error_text": pl.String(),  # those words
        "name": pl.String(),
        "country": pl.String(),  # two letters
        "method": pl.String(),  # mobile_money or bank
        "account": pl.String(),  # as it was written
        "provider": pl.String(),
        "sender": pl.String(),  # a JSON object of texts
        "metadata": pl.String(),  # the same
    }
)

# A row is one entry. Those with one reference are in the order of `row`. Rows about no payout are left out.
LEDGER_ROWS = pl.Schema(
    {
        "row": pl.Int32(),
        "reference": pl.String(),
        "type": pl.String(),  # charge or refund
        "amount": AMOUNT,  # never zero. Below zero, it reverses that much of an entry of the same type.
        "currency": pl.String(),
        "day": pl.Date(),
        # The rest may be null.
        "at": TIMESTAMP,  # if the file has times
        "id": pl.String(),  # the ledger's own. The entries of one journal may share it.
        "description": pl.String(),
    }
)
