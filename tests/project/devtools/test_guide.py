"""Runs the commands of docs/find-money-owed.md, as the page shows them."""

import re
import shlex
from pathlib import Path

from django.db import connection

from project.devtools.harness import CHECKOUT
from tests.project.devtools.test_planted_month import run

GUIDE = (CHECKOUT / "docs/find-money-owed.md").read_text()


def test_the_guide_leads_from_an_empty_home_to_a_claim(desk, signed_in, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with connection.cursor() as cursor:  # the guide names the first claim
        cursor.execute("ALTER TABLE payouts_claim ALTER COLUMN id RESTART")
    finance, printed, offered = signed_in("finance"), {}, {}
    for line in re.findall(r"^\./run (.*)", GUIDE.replace("\\\n", ""), re.MULTILINE):
        command, *arguments = shlex.split(line)
        offered[line.split("/")[-1]] = finance.get("/owed/").text
        printed[command] = run(command, *arguments)

    assert f"```text\n{printed['owed']}```" in GUIDE
    letter, sheet = map(Path, re.findall(r"`(claims/.*?)`", GUIDE))
    (total,) = re.findall(r"Zambezi Pay owes (\S+) ZMW", GUIDE)
    assert [words for words in (total, "Tuma Pesa Ltd", "1.5%") if words not in letter.read_text()] == []
    assert sheet.exists()
    # In the browser, Money owed is what leads from each step to the next.
    assert "None has been imported for Nile Money." in offered["sample-nile-statement.csv"]
    assert "Not known yet" in offered["sample-ledger.csv"]
    assert [words for words in ("Not known yet", "more to find") if words in offered["owed"]] == []
