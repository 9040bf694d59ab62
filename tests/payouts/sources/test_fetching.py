"""What holds for every kind of source, shown with a folder."""

import json
import os
import socket
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command

from partners.source_addresses import read_address
from payouts.models import AuditEntry, Discrepancy, SourceStatus, Statement
from payouts.reconcile.jobs import process_statements
from payouts.sources import fetching, folder, jobs, remote
from payouts.sources.remote import SourceError
from payouts.sources.wire import Wire
from project.devtools.harness import wait_for
from tests.support.desk import TIMEOUT
from tests.support.sources import add_source, fetch, run_threads, zipped
from tests.support.statements import confirm, days_ago, plain, row, sent, withdraw


@pytest.fixture
def source(desk, tmp_path):
    return add_source(desk, f"file://{tmp_path}/*")


def names(state="imported"):
    return list(Statement.objects.filter(state=state).order_by("pk").values_list("name", flat=True))


def test_the_command_imports_each_file_once_the_oldest_first(desk, source, tmp_path, capsys):
    sent(desk, TIMEOUT, [1, 2, 3])
    files = {"b.csv": plain(row(1)), "a.zip": zipped({"c.csv": plain(row(2))}), "copy.csv": plain(row(1))}
    for age, (name, content) in enumerate(files.items()):
        (tmp_path / name).write_bytes(content)
        os.utime(tmp_path / name, (age, age))
    for name in ("d.csv.part", "d.TMP", ".d.csv", "d.pdf"):
        (tmp_path / name).write_bytes(plain(row(3)))
    (tmp_path / "empty.csv").touch()
    call_command("fetchstatements", "main", "--wait", "0.01", "--json")
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert [(each["name"], each["matched"]) for each in result["statements"]] == [("b.csv", 1), ("c.csv", 1)]
    assert (result["passed_over"], desk.count("paid"), len(list(tmp_path.iterdir()))) == (5, 2, 8)
    assert AuditEntry.objects.filter(action="statement.fetched", actor=source.url).count() == 2

    withdraw(Statement.objects.get(name="b.csv"))
    (tmp_path / "b.csv").touch()
    (tmp_path / "a.zip").write_bytes(zipped({"b.csv": files["b.csv"], "c.csv": plain(row(2)), "e.csv": plain(row(3))}))
    assert (fetch(source), fetch(source), names()) == (["e.csv"], [], ["c.csv", "e.csv"])
    with pytest.raises(CommandError, match="No partner has the slug"):
        call_command("fetchstatements", "other")


def test_a_file_is_taken_only_once_it_has_stopped_changing(source, tmp_path, skip_ahead, monkeypatch):
    whole, path = plain(row(1), row(2)), tmp_path / "a.csv"
    for content in (whole[:-50], whole[:-30]):
        path.write_bytes(content)
        run_threads()
        skip_ahead(seconds=30)
        assert fetching.fetch(source).unfinished == 1
        skip_ahead(seconds=61)

    def open_while_it_is_rewritten(*arguments):
        monkeypatch.setattr(folder._Folder, "_pieces", really_open)
        path.write_bytes(whole[:-30].upper())
        return really_open(*arguments)

    really_open = folder._Folder._pieces
    monkeypatch.setattr(folder._Folder, "_pieces", open_while_it_is_rewritten)
    run_threads()
    path.write_bytes(whole)
    for count in (0, 1):
        skip_ahead(seconds=61)
        run_threads()
        assert Statement.objects.count() == count
    process_statements()
    assert Statement.objects.get().summary["lines"] == 2


def test_a_file_that_stalled_and_was_taken_gives_way_to_the_whole_of_it(desk, source, tmp_path):
    sent(desk, TIMEOUT, [1, 2])
    lines = [f"{days_ago(0):%F},{row(number)['reference']},ZMW,250.50\n" for number in (1, 2)]
    whole = "".join(["date,reference,currency,amount\n", *lines]).encode()
    for size in (10, -5, None):
        (tmp_path / "a.csv").write_bytes(whole[:size])
        fetch(source)
    assert list(Statement.objects.order_by("pk").values_list("state", flat=True)) == [*["withdrawn"] * 2, "imported"]
    assert (desk.count("paid"), Discrepancy.objects.filter(closed_at=None).count()) == (2, 0)


def test_bad_files_wait_on_home_and_one_mapping_serves_the_rest(source, tmp_path, signed_in, monkeypatch):
    def export(number):
        return f"Booked;Beleg;Betrag;Währung\n{days_ago(10):%F};{row(number)['reference']};-250,50;ZMW\n".encode()

    monkeypatch.setattr(remote, "MAX_STATEMENT_BYTES", 400)
    files = {"1.csv": export(1), "2.csv": export(2), "3.csv": b"When,How much\n2026-03-04,5\n", "4.csv": b"x" * 401}
    for name, content in (files | {"5.zip": zipped({"a.pdf": "x"}), "6.csv": plain(row(6))}).items():
        (tmp_path / name).write_bytes(content)
    fetch(source)
    finance = signed_in("finance")
    assert [each.name for each in finance.get("/").context["fetched"]] == [*files, "5.zip"]
    assert names("refused") == ["4.csv", "5.zip"]
    first = Statement.objects.get(name="1.csv")
    finance.submit(f"{first.get_absolute_url()}mapping/")
    confirm(first)
    assert (names(), names("needs_mapping")) == (["1.csv", "2.csv", "6.csv"], ["3.csv"])
    assert "4.csv" in finance.get(source.get_absolute_url()).text


def test_a_failure_or_a_late_statement_has_one_alert_that_clears_by_itself(desk, tmp_path, skip_ahead):
    source = add_source(desk, f"file://{tmp_path}/drop", late_after_hours=24)
    for _ in range(2):
        with pytest.raises(CommandError, match=r"does not exist"):
            call_command("fetchstatements")
        skip_ahead(hours=13)
    jobs.check_sources()
    assert desk.alerts() == [("source_failing", "notify")]
    (tmp_path / "drop").mkdir()
    assert (fetch(source), desk.alerts()) == ([], [("late_statement", "notify")])
    (tmp_path / "drop/a.csv").write_bytes(plain(row(1)))
    assert (fetch(source), desk.alerts()) == (["a.csv"], [])
    skip_ahead(hours=25)
    (tmp_path / "drop/the same again.csv").write_bytes((tmp_path / "drop/a.csv").read_bytes())
    assert (fetch(source), desk.alerts()) == ([], [("late_statement", "notify")])
    desk.uncheckable(source=[])
    jobs.check_sources()
    assert desk.alerts() == []


def test_a_server_that_hangs_holds_up_no_other_source(desk, source, tmp_path, skip_ahead):
    (tmp_path / "a.csv").write_bytes(plain(row(1)))
    fetching.fetch(source)
    skip_ahead(minutes=2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"imaps://ops@127.0.0.1:{silent.getsockname()[1]}/INBOX"
        add_source(desk, url, "other", credentials={"password": "x"}, senders=["a@bank.example"], trust_from=True)
        jobs.process_sources()
        with silent.accept()[0]:
            wait_for(Statement.objects.exists, every=0.02)
            wait_for(SourceStatus.objects.filter(source=source, alert_at=None).exists, every=0.02)
            jobs.check_sources()
            assert desk.alerts() == []
            skip_ahead(minutes=16)
            jobs.check_sources()
            assert desk.alerts() == [("source_failing", "notify")]
    run_threads()


def test_a_step_that_takes_too_long_is_cut():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        wire = Wire(read_address(f"sftp://a@127.0.0.1:{silent.getsockname()[1]}"))
        wire.allow(0.01)
        assert wire.socket.recv(1) == b""
        wire.close()


def test_no_link_leads_out_of_a_folder(desk, tmp_path, settings):
    settings.SOURCE_FOLDERS = [drop := tmp_path / "drop"]
    (drop / "bank").mkdir(parents=True)
    (tmp_path / "secret.csv").write_bytes(plain(row(1)))
    (drop / "bank/link.csv").symlink_to(tmp_path / "secret.csv")
    os.mkfifo(drop / "bank/pipe.csv")
    source = add_source(desk, f"file://{drop}/bank/*.csv")
    assert len(fetching.fetch(source, timedelta()).passed_over) == 2
    (drop / "bank/secret.csv").write_bytes(b"the bank's own")
    with folder.connect(source) as opened:
        (listed,) = (each for each in opened.list({}) if not each.obstacle)
        (drop / "bank").rename(drop / "old")
        (drop / "bank").symlink_to(tmp_path)
        assert [content.seek(0) or content.read() for _, content in opened.download(listed)] == [b"the bank's own"]
    with pytest.raises(SourceError, match="leads outside"):
        fetch(source)
    assert not Statement.objects.exists()
