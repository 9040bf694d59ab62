from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import pytest
from axe_playwright_python.base import AXE_FILE_PATH
from playwright.sync_api import TimeoutError as PlaywrightTimeoutError
from playwright.sync_api import expect

from partners.models import OwnRule, Source
from payouts import models
from payouts.events import outbox
from payouts.recovery import actions
from payouts.sla.rollup import count_changes
from tests.browser.steps import press, shows
from tests.support.batches import as_csv, held_file, line, upload
from tests.support.claims import sent_claim
from tests.support.desk import BAD_GATEWAY, NO_ACCOUNT, TIMEOUT, TWO_RULES, observation
from tests.support.endpoint import add_endpoint
from tests.support.fees import charging_nothing
from tests.support.imports import ledger, uploaded
from tests.support.person import GROUNDS
from tests.support.reports import pain002, status_table, transaction
from tests.support.statements import import_file, import_rows, row

DESK, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 740}
OF_A_LOOK = ["color-contrast", "link-in-text-block", "scrollable-region-focusable"]
FAULTY = '<div class="card"><button></button> <b style="color: #333">Too dark for the dark theme</b></div>'
CHECK = "() => { checkLayout(); checkMenus() }"
FITS = "() => document.documentElement.scrollWidth <= innerWidth"


def screens_of_rules_and_settings(desk, author):
    (payout_id,) = desk.watch({"status": 200, "body": '{"status": "UNDER_REVIEW", "message": "Order 7 is held"}'}, [77])
    write = f"/partners/rules/new/?payout={payout_id}&call={models.Call.objects.get(payout=payout_id).id}"
    rule = {"statuses": 200, "path-0": "status", "value-0": "UNDER_REVIEW", "verdict": "paid", "reason": "Why"}
    settings = ("", "add/", "add/?adapter=http", "main/change/", "main/history/", "main/delete/")
    return [
        *(f"/partners/{path}" for path in ("replies/", "rules/?partner=main", "drift/")),
        *(write, author.post(write, rule | {"save": ""}).url, f"/partners/rules/{OwnRule.objects.last().pk}/raise/"),
        *(f"/admin/partners/partner/{path}" for path in settings),
        *("/admin/", "/admin/auth/user/", f"/admin/auth/user/{author.user.pk}/change/"),
        *("/admin/auth/user/add/", "/admin/auth/group/", "/admin/sso/", "/audit/access/", "/personal-data/"),
    ]


def screens_of_sources():
    source = Source.objects.create(partner_id="main", url="sftp://payouts@files.bank.invalid/outbox/statements/*.xml")
    now, archive = datetime.now(UTC), uuid4()
    listed = {"count": 1, "files": [["a.xml", 900, now.isoformat()]], "passed_over": [["a.pdf", "It is no statement."]]}
    test = {"settings_at": "", "problem": "", "host_key": ""} | listed
    models.SourceStatus.objects.create(source=source, due_at=now, problem="No.", test_requested_at=now, test=test)
    models.Statement.objects.update(is_fetched=True, archive=archive)
    source.files.create(name="all.zip", seen_at=now, statements=[models.Statement.objects.last().pk])
    pages = ("/reconciliation/sources/", source.get_absolute_url(), f"/reconciliation/archives/{archive}/")
    return [*pages, "/admin/partners/partner/main/sources/add/", f"/admin/sources/{source.pk}/"]


def screens_of_reports():
    whole = "<OrgnlNbOfTxs>9</OrgnlNbOfTxs><GrpSts>RJCT</GrpSts>"
    report = import_file(pain002(transaction(4, "RJCT", "AC04", text="Account closed"), group=whole), name="a.xml")
    table = import_file(status_table((3, "Done,,")), name="statuses.csv").get_absolute_url()
    return [report.get_absolute_url(), report.rejected_files.get().get_absolute_url(), f"{table}mapping/"]


def screen_to_map_answers(page):
    """Only the session that uploaded them can open it."""
    content = f"Votre code;Statut;Reçu\n{observation(number=1)['transfer']};Oui;R1\nother;Paid;".encode()
    page.goto("/answers/?partner=main")
    page.get_by_label("Their answers").set_input_files({"name": "réponses.csv", "mimeType": "", "buffer": content})
    page.locator("main button.primary").click()
    shows(page, "Map réponses.csv")
    return page.url


@pytest.fixture
def every_screen(desk, signed_in):
    desk.partner(name="A partner with a rather long name", sla_target_percent=99, rule=TWO_RULES)
    desk.partner("other", paused=True)
    unsure, decided, _ = desk.watch(BAD_GATEWAY, [1, 2, 3])
    (dead,), (paid,) = desk.watch(NO_ACCOUNT, [4]), desk.watch({"verdict": "paid"}, [5])
    desk.watch({"verdict": "refused", "code": "insufficient_funds"}, [6])
    models.FloatHold.objects.create(
        partner_id="main", country="ZM", currency="ZMW", needed=1, balance=0, check_at=datetime.now(UTC)
    )
    author = signed_in("operator", "author")
    author.press(decided, "mark_not_paid", **GROUNDS)
    author.press(unsure, "wait", ticket="T-1", chase_on=f"{datetime.now(UTC):%F}")
    author.go_on(proposed := author.preview("/dead-letters/bulk/", action="retry"), "confirm")
    draft = signed_in("approver", "all", is_superuser=True, is_staff=True).preview("/unsure/bulk/", action="mark_paid")
    models.Ceiling.objects.create(currency="ZMW", amount=1)
    desk.order()
    files = held_file(author, line(1), line(2, amount="x")), upload(signed_in("approver", "all"), line(1), line(3))
    wages = as_csv(line(4, NetPay="5.00"), line(5, NetPay="x", method="Cell")).replace(b"amount", b"Gross")
    to_map, mapped = (upload(signed_in("approver", "all"), content=wages) for _ in range(2))
    signed_in("approver", "all").post(f"{mapped}mapping/")
    count_changes()
    frozen = signed_in("manager").post("/sla/partners/main/report/freeze/").url
    charging_nothing()
    statement, unmapped = import_rows(row(5, fee="1.00"), row(5), row(9)), import_file(b"When,How much\n03/04/2026,5\n")
    twice, month = (
        models.Discrepancy.objects.get(kind="paid_twice"),
        f"/reconciliation/months/{statement.first_day:%Y-%m}/",
    )
    entries = ("P-1,5,ZMW,2026-03-02,charge", "P-1,5,ZMW,2026-03-02,hold")
    previewed, stopped = (uploaded(author, "ledger", ledger(each)).get_absolute_url() for each in entries)
    endpoint = add_endpoint("https://ledger.example/hooks")
    desk.events(desk.order())
    outbox.queue_events(endpoint.id)
    outbox.record_attempts(
        [outbox.WebhookAttempt(str(endpoint.webhooks.first().id), datetime.now(UTC), 500, "No", datetime.now(UTC))]
    )
    claim = sent_claim(author).get_absolute_url()
    actions.start_recovery("tests", "")
    return [
        *("/claims/", claim, f"{claim}letter/", f"{claim}recovery/", f"/claims/recall/{paid}/"),
        *("/handover/", models.Alert.objects.first().get_absolute_url(), "/admin/payouts/channel/"),
        *(f"/admin/payouts/endpoint/{path}" for path in ("", "add/", f"{endpoint.id}/change/")),
        *("/admin/payouts/apikey/", f"/admin/payouts/ceiling/{models.Ceiling.objects.get().pk}/delete/"),
        *screens_of_sources(),
        *screens_of_reports(),
        *("/webhooks/", "/account/", "/account/two-step/", "/admin/security/"),
        "/reconciliation/ledger/",
        *("/reconciliation/fees/", fees := models.FeeFinding.objects.get().finding.get_absolute_url(), f"{fees}fees/"),
        *("/admin/first-steps/", "/recovery/", "/owed/", "/owed/lines/"),
        *("/discrepancies/", twice.get_absolute_url(), "/reconciliation/", month, f"{month}main/ZMW/"),
        *(f"/reconciliation/{path}/" for path in ("statements", "statements/new", "mappings")),
        *("/reconciliation/imports/", "/reconciliation/imports/new/ledger/", previewed, stopped, f"{stopped}mapping/"),
        f"{statement.get_absolute_url()}period/",
        *(statement.get_absolute_url(), unmapped.get_absolute_url(), f"{unmapped.get_absolute_url()}mapping/"),
        *(
            "/",
            "/unsure/",
            "/unsure/?view=payouts&reason=in_doubt",
            "/dead-letters/",
            "/payouts/",
            "/payouts/?q=nobody",
        ),
        *(f"/payouts/{path}/" for path in (unsure, decided, dead, f"{dead}/correct_recipient", f"{paid}/proof")),
        *(draft, proposed, "/answers/", "/approvals/", "/partners/main/", "/alerts/", "/sla/", "/audit/", "/login/"),
        *("/health/", "/partners/", "/partners/main/connection/", *screens_of_rules_and_settings(desk, author)),
        *("/payout-files/", "/payout-files/new/", *files, "/held/", to_map, f"{to_map}mapping/", mapped),
        *("/playbook/", "/sla/reports/", "/sla/partners/main/", "/sla/compare/?first=main&second=other", frozen),
    ]


def open_axe(visit, rules, **look):
    """Returns what gives axe's findings on a page as it stands, in that look."""
    judge = visit("approver", "/login/", "all", reduced_motion="reduce", **look)
    scripts = (AXE_FILE_PATH, Path(__file__).with_name("accessibility.js"))
    judge.add_init_script(";\n".join(Path(each).read_text() for each in scripts))
    judge.reload()
    return lambda page: judge.evaluate("given => findFaults(given)", [page.content(), rules])


def test_no_screen_has_a_serious_axe_finding_or_runs_off_the_side(every_screen, visit):
    """Each is seen on a desk in the light theme, and then on a phone in the dark one."""
    on_a_desk = open_axe(visit, None, viewport=DESK, color_scheme="light")
    on_a_phone = open_axe(visit, OF_A_LOOK, viewport=PHONE, color_scheme="dark")
    page, findings = visit("approver", "/", "all", reduced_motion="reduce"), []
    page.evaluate("html => document.querySelector('main .tiles').insertAdjacentHTML('beforeend', html)", FAULTY)
    assert ([rule for rule, _ in on_a_desk(page)], on_a_phone(page)[0][0]) == (["button-name"], "color-contrast")
    for path in [*every_screen, screen_to_map_answers(page)]:
        page.set_viewport_size(DESK)
        assert page.goto(path).ok, path
        expect(page.locator(".today:empty")).to_have_count(0)
        page.evaluate("() => { for (const step of document.querySelectorAll('[data-step]')) step.hidden = false }")
        page.evaluate(CHECK)
        violations = on_a_desk(page)
        page.set_viewport_size(PHONE)
        with suppress(PlaywrightTimeoutError):  # the check below says which page it was
            page.wait_for_function(FITS, timeout=10_000)  # charts take a moment to shrink
        page.evaluate(CHECK)
        findings += [(path, *each) for each in violations + on_a_phone(page)]
    assert not findings, "\n".join(map(str, findings))


def test_times_are_in_the_viewers_zone_and_the_chosen_theme_stays(desk, visit):
    desk.uncheckable()
    (payout_id,) = desk.watch(TIMEOUT, at=datetime(2026, 6, 1, 18, 45, tzinfo=UTC))
    page = visit("viewer", f"/payouts/{payout_id}/", timezone_id="Asia/Kolkata", color_scheme="light")
    shows(page, "Created 2 Jun 2026, 00:15:00")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    press(page, "Light or dark")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 30)")


def test_a_page_that_updates_itself_asks_for_a_sign_in_once_the_session_ends(desk, visit):
    desk.partner()
    page = visit("viewer", f"/payouts/{desk.order()}/")
    page.context.clear_cookies(name="sessionid")
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()
