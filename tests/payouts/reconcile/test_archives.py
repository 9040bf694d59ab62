"""A ZIP archive of statements."""

import io
import json
import zipfile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from payouts.models import Statement
from payouts.reconcile.formats import archives
from payouts.reconcile.formats.archives import ArchiveError, unpack
from payouts.reconcile.jobs import process_statements
from tests.support.desk import TIMEOUT
from tests.support.sources import zipped
from tests.support.statements import import_rows, plain, row, sent
from tests.support.tables import workbook


def with_password(data):
    flags = data.index(b"PK\x01\x02") + 8
    return data[:flags] + b"\1" + data[flags + 1 :]


def states():
    return list(Statement.objects.order_by("pk").values_list("name", "state"))


def test_stray_files_are_passed_over_and_a_workbook_is_not_unpacked():
    book = workbook([["reference", "amount"]])
    strays = {"__MACOSX/._1.csv": "x", ".DS_Store": "x", "March/": "", "README.txt": "x", "1.PDF": "x", "0.csv": ""}
    unpacked = unpack("all.zip", io.BytesIO(zipped({"March/2.xlsx": book, "March/1.csv": "a", **strays})))
    assert [(name, b"".join(pieces)) for name, pieces in unpacked.members] == [
        ("March/1.csv", b"a"),
        ("March/2.xlsx", book),
    ]
    assert unpacked.strays == [".DS_Store", "0.csv", "1.PDF", "README.txt"]
    assert not unpack("2.zip", io.BytesIO(book)).is_archive


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (zipped({}), "holds no statement"),
        (zipped({"a.pdf": "x"}), "holds no statement"),
        (zipped({"a.csv": "0" * 2**20, "b.csv": "0"}), "unpacks to more than 1 MB"),
        (zipped({f"{number}.csv": "x" for number in range(4)}), "more than .* files"),
        (zipped({"a.zip": zipped({"a.csv": "x"})}), "another archive"),
        (zipped({"a.csv": "x"}, zipfile.ZIP_BZIP2), "unusual way"),
        (with_password(zipped({"a.csv": "x"})), "has a password"),
    ],
    ids=range(7),
)
def test_an_archive_that_cannot_be_unpacked_safely_is_refused(data, said, monkeypatch):
    monkeypatch.setattr(archives, "MAX_STATEMENT_BYTES", 2**20)
    monkeypatch.setattr(archives, "MAX_MEMBERS", 3)
    with pytest.raises(ArchiveError, match=said):
        unpack("all.zip", io.BytesIO(data))


def test_in_the_browser_they_are_previewed_and_imported_together(desk, signed_in):
    desk.uncheckable()
    sent(desk, TIMEOUT, [1, 2])
    finance = signed_in("finance")
    data = zipped({"1.csv": plain(row(1)), "2.csv": plain(row(2)), "copy.csv": plain(row(2)), "3.csv": "Hello"})

    def upload(data, **more):
        return {"partner": "main", "file": SimpleUploadedFile("all.zip", data), **more}

    new, period = "/reconciliation/statements/new/", {"since": "2026-01-01", "until": "2026-01-31"}
    assert "has a password" in finance.submit(new, **upload(with_password(zipped({"a.csv": "x"}))))
    assert "covers its own days" in finance.submit(new, **upload(data, **period))
    address = finance.post(new, upload(data)).url
    process_statements()
    page = finance.get(address)
    assert (page.text.count("Settles 1 unsure payout as paid"), desk.count("paid")) == (2, 0)

    import_rows(row(9), name="meanwhile.csv")
    assert "Look at it again" in finance.submit(f"{address}import/", seen=page.context["seen"])
    process_statements()
    assert "Look at it again" in finance.submit(f"{address}import/", seen=page.context["seen"])
    finance.post(f"{address}import/", {"seen": finance.get(address).context["seen"]})
    process_statements()
    finance.post(f"{address}cancel/")
    assert states()[:3] == [("1.csv", "imported"), ("2.csv", "imported"), ("3.csv", "withdrawn")]
    assert desk.count("paid") == 2


def test_the_commands_and_the_api_take_the_good_files_of_one(desk, tmp_path, capsys):
    def printed(*arguments):
        call_command(*arguments, path, "--json")
        return json.loads(capsys.readouterr().out)

    desk.uncheckable()
    sent(desk, numbers=[1, 2, 3])
    path, days = tmp_path / "all.zip", {"1.csv": plain(row(1)), "2.csv": plain(row(2), row(8))}
    path.write_bytes(zipped(days))
    assert printed("readstatement")["totals"] == {"ZMW": {"debit": "751.50", "credit": "0.00"}}
    assert ([each["lines"] for each in printed("reconcile", "main", "--dry-run")["statements"]], states()) == (
        [1, 2],
        [],
    )

    path.write_bytes(zipped({"0.csv": "intact"} | days, zipfile.ZIP_STORED).replace(b"intact", b"broken"))
    with pytest.raises(CommandError, match=r"0\.csv was not imported\. This file is damaged"):
        printed("reconcile", "main")
    result = json.loads(capsys.readouterr().out)
    assert (result["lines"], result["matched"], result["discrepancies"]["unknown_line"]) == (3, 2, 1)

    for status in (202, 200):
        file = SimpleUploadedFile("all.zip", zipped(days | {"3.csv": plain(row(3))}))
        reply = desk.client.post("/api/v1/statements", {"partner": "main", "file": file})
        assert reply.status_code == status
        assert [each["state"] for each in reply.json()["statements"]] == ["imported", "imported", "importing"]
