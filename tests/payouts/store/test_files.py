import hashlib

import pytest
from django.db import IntegrityError, transaction

from payouts.jobs import retention
from payouts.models import Attachment
from payouts.store import db, files

pytestmark = pytest.mark.usefixtures("db")


@pytest.mark.parametrize("content", [b"", b"1234", b"123456789"])
def test_a_file_comes_back_whole_with_its_name_size_and_digest(content, monkeypatch):
    monkeypatch.setattr(files, "PART_BYTES", 4)
    stored = files.keep("a" * 200 + "\n.csv", [content[:3], content[3:]])
    assert files.content_of(stored.id) == content
    assert stored[1:] == ("a" * 116 + ".csv", len(content), hashlib.sha256(content).hexdigest())


def test_the_sweep_of_unused_files_leaves_evidence(skip_ahead):
    evidence, unused = files.keep_as_evidence("mail.eml", [b"Paid."]), files.keep("left.csv", [b"a,b"])
    files.delete_unused()
    assert files.content_of(unused.id) == b"a,b"
    skip_ahead(days=2)
    files.delete_unused()
    assert (files.content_of(evidence.id), files.content_of(unused.id)) == (b"Paid.", b"")


def test_evidence_that_nothing_rests_on_is_purged_in_time(skip_ahead):
    evidence = files.keep_as_evidence("mail.eml", [b"Paid."])
    skip_ahead(days=401)
    retention.purge()
    assert (Attachment.objects.get().purged, files.content_of(evidence.id)) == (True, b"")


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM payouts_filepart",
        "TRUNCATE payouts_filepart",
        "UPDATE payouts_filepart SET content = 'Not paid.'",
        "INSERT INTO payouts_filepart (file, number, content) SELECT id, 1, ' Or not.' FROM payouts_attachment",
        "UPDATE payouts_attachment SET sha256 = '', purged = true",
        "DELETE FROM payouts_attachment",
    ],
)
def test_the_database_refuses_any_change_of_evidence(change):
    files.keep_as_evidence("mail.eml", [b"Paid."])
    with pytest.raises(IntegrityError, match="append-only"), transaction.atomic():
        db.execute(change)
