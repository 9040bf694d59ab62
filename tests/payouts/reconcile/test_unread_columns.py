"""A row settles a payout only if nothing that we cannot read may say that it failed."""

import pytest

from payouts import models
from tests.support.desk import TIMEOUT
from tests.support.statements import camt, confirm, detail, entry, import_file, row, sent, worked_on
from tests.support.tables import HEADER, read, seen
from tests.support.wording import Saying


def export(headings, *rows, title=""):
    lines = (f"{row(n)['reference']},250.50,ZMW,{row()['date']},{each}" for n, each in enumerate(rows, 1))
    return "\n".join([*filter(None, [title]), f"{HEADER},{headings}", *lines]).encode()


@pytest.fixture
def one_unsure(desk):
    """The payout of a file's second row."""
    desk.uncheckable()
    sent(desk, numbers=[1]), sent(desk, TIMEOUT, [2])


def test_a_status_that_we_cannot_read_settles_nothing(desk, one_unsure):
    for file in [
        export("Statut", "Réussi", "Échoué"),
        export("Situação", "Pago", "Recusado"),
        export("Hali", "Imefanikiwa", "Imeshindwa"),
        export("RC", "00", "51"),
        export("Processed", "Y", "N"),
        export("Disposition", "REJ", "REJ"),
        export("Remarks", "", "Account closed"),
        export("status,Statut opérateur", "completed,Réussi", "completed,Échoué"),
        export("status,Delivery status", "completed,Delivered", "completed,Undelivered"),
        export("Request,Delivery", "Successful,Delivered", "Successful,Undelivered"),
        export("status,Reversed", "paid,N", "paid,Y"),
        export("description", "Salary", "Payout failed: wrong number"),
        export("description", "Salaire", "Paiement échoué"),
        export("Name", "Amani", "Grace", title="Failed transactions"),
    ]:
        assert (import_file(file).state, desk.count("unsure")) == ("needs_mapping", 1), file


@pytest.mark.parametrize(
    "cells",
    [
        ("Name,Country,Network,Receipt,description", "Success,ZM,MTN,MP260304101,Pay", "Amani,ZM,MTN,MP260304102,Pay"),
        ("status,Error code,Reversed,State,Team", "paid,0,N,Lagos,A", "paid,0,N,Kano,B"),
    ],
)
def test_columns_that_are_plainly_something_else_hold_nothing_up(desk, one_unsure, cells):
    statement = import_file(export(*cells))
    assert (statement.state, statement.remarks, desk.count("paid")) == ("imported", [], 2)


def test_a_file_that_only_agrees_with_our_books_is_imported_with_a_remark(one_unsure):
    statement = import_file(export("Team", "A"))
    assert (statement.state, "“Team”: “A” may be a status" in statement.remarks[0]) == ("imported", True)


def test_saving_the_mapping_unread_is_not_enough_and_ignoring_the_column_lasts(desk, one_unsure, signed_in):
    statement, finance = import_file(export("Team", "A", "B")), signed_in("finance")
    address = f"{statement.get_absolute_url()}mapping/"
    finance.submit(address)
    assert worked_on(statement).problem == Saying("Row 3", "Team", "“B”", "status")
    finance.submit(address, **{"unread-4": "ignore"})
    assert (confirm(statement).state, desk.count("paid")) == ("imported", 2)
    sent(desk, TIMEOUT, [3])
    assert (import_file(export("Team", "A", "B", "C")).state, desk.count("paid")) == ("imported", 3)
    assert models.SavedMapping.objects.count() == 1


def test_a_purpose_is_no_type_and_a_returns_reason_is_no_contradiction():
    assert seen(read(export("Purpose", "Disbursement", "Commission", "Payment")), "kind") == ["payment"] * 3
    assert seen(read(export("status,Reason", "returned,Rejected")), "kind") == ["return"]


def test_a_debit_that_is_marked_as_a_reversal_settles_nothing(desk, one_unsure):
    reversal = entry("250.50", detail(2)).replace("<Sts>", "<RvslInd>true</RvslInd><Sts>")
    for file in (export("type,direction", "Payout,Debit", "Reversal,Debit"), camt(reversal, kind="054")):
        assert (import_file(file).state, desk.count("unsure")) == ("imported", 1)
