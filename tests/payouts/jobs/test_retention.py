from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import IntegrityError

from payouts import models
from payouts.base import clock
from payouts.jobs import retention
from payouts.store import files
from tests.support.desk import BAD_GATEWAY, observation
from tests.support.person import GROUNDS
from tests.support.statements import import_rows, row

PAID = {"status": 200, "body": '{"status": "FOUND", "data": {"status": "COMPLETED"}}'}
STRANGE = {"status": 200, "body": '{"status": "UNDER_REVIEW"}'}


def kept():
    return set(models.Call.objects.exclude(body="").values_list("payout__reference", flat=True))


@pytest.fixture
def history(desk, signed_in):
    """Payout 1 was plainly paid, 2 is unsure, people decided 3, and 4 has a discrepancy."""
    desk.partner()
    desk.watch(STRANGE, [1])
    _, decided = desk.watch(BAD_GATEWAY, [2, 3])
    file = SimpleUploadedFile("letter.txt", b"They paid it.")
    signed_in("operator").press(decided, "mark_paid", partner_reference="R1", file=file, **GROUNDS)
    desk.observe(*(observation("check", PAID, number=number) for number in (1, 3, 4)))
    import_rows(row(4), row(4))
    assert (desk.count("paid"), len(kept())) == (3, 4)


def test_only_old_replies_that_nothing_rests_on_are_purged(history, skip_ahead, signed_in):
    counts = models.Call.objects.count(), models.Event.objects.count()
    skip_ahead(days=399)
    retention.purge()
    assert len(kept()) == 4
    skip_ahead(days=2)
    retention.purge()
    files.delete_unused()
    assert kept() == {"theirs-2", "theirs-3", "theirs-4"}
    assert files.content_of(models.Attachment.objects.get().id) == b"They paid it."
    assert (models.Call.objects.count(), models.Event.objects.count()) == counts
    purged = models.Call.objects.filter(purged=True)
    assert set(purged.values_list("verdict", "reply_group")) == {("unknown", None), ("paid", None)}
    assert b"has been purged" in signed_in("operator").get(purged[0].payout.get_absolute_url()).content


def test_with_no_time_set_nothing_is_purged(history, skip_ahead):
    models.Installation.objects.update(keep_replies_days=None)
    skip_ahead(days=4000)
    retention.purge()
    assert len(kept()) == 4


def test_the_database_refuses_any_other_change_of_a_call_or_of_evidence(history):
    calls = models.Call.objects.filter
    for number in (2, 3, 4):
        with pytest.raises(IntegrityError):
            calls(payout__reference=f"theirs-{number}").update(body="", purged=True)
    with pytest.raises(IntegrityError):
        calls(payout__reference="theirs-1").update(body="", purged=True, began_at=clock.now() - timedelta(1))
    with pytest.raises(IntegrityError):
        calls().update(verdict="paid")
    with pytest.raises(IntegrityError):
        models.Attachment.objects.update(purged=True)
