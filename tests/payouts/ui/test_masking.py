"""A viewer sees no whole account, whichever field it was typed into."""

import html
import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import Permission

from payouts import models
from payouts.alerts.channels import message_of
from payouts.base import clock
from payouts.ui.masking import mask_accounts
from project.devtools.harness import payout
from tests.support.desk import NO_ACCOUNT, ROUTE, TIMEOUT, observation

NUMBER, STRANGERS = "760000001", "0971234567"


def pages_of(person, *paths):
    """Each page that links lead to, with its text. Lists that differ only in their query are opened once."""
    found, seen = list(paths), {path.partition("?")[0] for path in paths}
    for path in found:
        response = person.get(path, follow=True)
        assert response.status_code in (200, 403), path  # the playbook links to operators' pages
        text = response.getvalue().decode()
        yield path, text
        for link in map(html.unescape, re.findall('href="(/(?!static|api)[^"#]*)', text)):
            if (bare := link.partition("?")[0]) not in seen:
                seen.add(bare)
                found.append(link)


def test_no_page_proof_or_export_shows_a_viewer_an_account(desk, signed_in):
    desk.partner()
    operator, viewer = signed_in("operator"), signed_in("viewer")
    prose = f"0{NUMBER} from {STRANGERS}"
    typed = {"narration": prose, "purpose": prose, "sender": {"name": prose, "id": NUMBER}, "metadata": {"a": NUMBER}}
    typed["recipient"] = payout(1)["recipient"] | {"name": f"Amani {prose}", "account": f"+260{NUMBER}"}
    completed = {"status": "FOUND", "data": {"status": "COMPLETED", "providerTransactionId": f"R{NUMBER}"}}
    replies = [TIMEOUT, TIMEOUT, NO_ACCOUNT]
    paid, unsure, dead = (
        desk.observe(
            observation(reply=reply, number=n, payout=payout(n) | typed | {"reference": f"pay{n}-260{NUMBER}"})
        )[0]["payout"]["id"]
        for n, reply in enumerate(replies, 1)
    )
    first = payout(1) | typed | {"reference": f"pay1-260{NUMBER}"}
    desk.observe(observation("check", {"status": 200, "body": completed}, payout=first))
    operator.press(unsure, "wait", ticket=f"T-0{NUMBER}", chase_on=clock.now().date() + timedelta(days=2))
    operator.press(unsure, "mark_paid", reason="Asked", evidence="Their e-mail", partner_reference=f"MP 0{NUMBER}")
    bulk = operator.preview("/dead-letters/bulk/", action="retry", only=[dead])

    starts = ["/", "/payouts/", "/payouts/export.csv", "/unsure/?view=payouts", bulk, f"{bulk}export.csv"]
    pages = dict(pages_of(viewer, *starts))
    assert {f"/payouts/{paid}/proof/", f"/payouts/{unsure}/", "/payouts/export.csv", "/approvals/"} <= set(pages)
    assert [path for path, text in pages.items() if NUMBER in text or STRANGERS in text] == []
    assert all(each in pages[f"/payouts/{paid}/proof/"] for each in ("pay1-•••001", "R•••001", "•••001 from •••567"))
    assert all(each in pages[f"/payouts/{unsure}/"] for each in ("T-•••001", "MP •••001"))
    assert {(row["Reference"], row["Amount"]) for row in viewer.table("/unsure/export.csv")} == {
        ("pay2-•••001", "250.50")
    }
    assert all(each in operator.get(f"/payouts/{paid}/proof/").text for each in (f"pay1-260{NUMBER}", prose))


def test_accounts_are_found_however_they_are_written_and_other_numbers_stay_whole(desk):
    desk.partner(route=[ROUTE])
    desk.order()
    for number, account in enumerate(["0012345678", "jane@okbank", "20270104"], 2):
        theirs = payout(number, "theirs")
        theirs["recipient"] |= {"method": "bank", "country": "IN", "account": account}
        assert desk.observe(observation(number=number, payout=theirs))[0]["status"] == 201
    shown = {
        "+260 76 000 0001": "•••001",
        "wages_076-000-0001_jan": "wages_•••001_jan",
        "076\u2011000\u20110001": "•••001",  # as copied from a phone
        "076 \u2013 000 \u2013 0001": "•••001",
        "076 / 000 / 0001": "•••001",
        "076 -- 000 -- 0001": "•••001",
        "(076) 000.0001, 12": "(•••001, 12",
        "9999760000001555": "9999•••001555",
        "acct12345678x": "acct•••678x",
        "upi-jane@okbank-1": "upi-•••ank-1",
        "To GB29 NWBK 6016 1331 9268 19 today": "To ••• 19 today",
        "tel +254712345678": "tel •••678",
        "tel:+254712345678": "tel:•••678",
        "from-+254712345678": "from-•••678",
    }
    whole = ["INV-2027-000123", "4412345679", "QGH7XK2LMN", "ops@example.org", "12,345,678.00 on 2027-01-04"]
    assert mask_accounts([*shown, *whole]) == [*shown.values(), *whole]


@pytest.mark.parametrize("written", ["097\u2011123\u20114567", "097 -- 123 -- 4567"])
def test_a_strangers_account_is_masked_in_a_narration_and_in_the_audit_log(desk, signed_in, written):
    desk.partner()
    payout_id, auditor = desk.order(narration=f"From {written}"), signed_in("viewer")
    auditor.user.user_permissions.add(Permission.objects.get(codename="view_audit"))
    signed_in("operator").press(payout_id, "cancel", reason=f"From {written}")
    for path in (f"/payouts/{payout_id}/", "/audit/", "/audit/export.csv"):
        assert "From •••567" in auditor.get(path).getvalue().decode(), path
    assert written in signed_in("manager").get("/audit/").text


def test_a_viewer_can_page_through_a_search_for_an_account(desk, signed_in):
    desk.partner()
    desk.order_many(51, recipient=payout(1)["recipient"])
    viewer = signed_in("viewer")
    first = viewer.get("/payouts/", {"q": f"+260 {NUMBER}"}).text
    link = html.unescape(re.search('href="([^"]*)">Next', first)[1])
    assert len(viewer.get(f"/payouts/{link}").context["page"].rows) == 1


@pytest.mark.parametrize("news", ["opened", "cleared"])
def test_an_alert_names_no_account_on_its_page_or_to_a_channel(desk, signed_in, news):
    desk.partner()
    desk.watch({"verdict": "refused", "code": "auth"})
    models.Alert.objects.update(message=f"They said: 0{NUMBER} is barred.")
    said = "They said: •••001 is barred."
    assert said in message_of(models.AlertDelivery(alert=models.Alert.objects.get(), news=news, text="")).body
    assert said in signed_in("viewer").get("/alerts/").text
