import re

import pytest
from django.contrib.auth.models import Group, User
from django.db import IntegrityError, connection

from payouts import models
from payouts.audit.log import record
from payouts.audit.views import KINDS
from project.devtools.harness import CHECKOUT
from tests.support.admin import words
from tests.support.desk import NO_ACCOUNT, TIMEOUT
from tests.support.person import GROUNDS


def logged(client, **query):
    return [(each.actor, each.action, each.subject) for each in client.get("/audit/", query).context["page"].rows]


@pytest.mark.parametrize(
    "sql",
    [
        *(
            f"{verb} payouts_{table}"
            for verb in ("DELETE FROM", "TRUNCATE")
            for table in ("auditentry", "event", "call")
        ),
        "UPDATE payouts_auditentry SET actor = 'someone else'",
        "UPDATE payouts_event SET note = ''",
        "UPDATE payouts_decision SET evidence = ''",
        "UPDATE payouts_payout SET amount = 1",
        "DELETE FROM payouts_payout",
    ],
)
def test_the_database_itself_refuses_to_rewrite_history(db, sql):
    with pytest.raises(IntegrityError, match="append-only"), connection.cursor() as cursor:
        cursor.execute(sql)


def test_a_decision_is_logged_from_proposal_to_outcome_and_can_be_found_and_exported(desk, signed_in):
    desk.uncheckable()
    (payout_id,), manager = desk.watch(TIMEOUT), signed_in("manager")
    signed_in("operator").press(payout_id, "mark_paid", partner_reference="R1", reason="=Why", evidence="Portal, 100%")
    signed_in("approver").press(payout_id, "approve")
    assert logged(manager, kind="decisions") == [
        ("", "decision.applied", "theirs-1"),
        ("approver", "decision.approved", "theirs-1"),
        ("operator", "decision.proposed", "theirs-1"),
    ]
    assert [action for _, action, _ in logged(manager, text="OPERATOR portal 100%")] == ["decision.proposed"]
    assert logged(manager, text="1%0") == logged(manager, until="2020-01-01") == logged(manager, text="\0") == []
    (row,) = manager.table("/audit/export.csv", text="portal", kind="decisions")
    assert row["Detail"] == "Mark paid. =Why\nEvidence: Portal, 100%\nReference: R1"


def test_settings_are_logged_without_secrets_and_only_when_they_change(desk, signed_in):
    vendor, manager = desk.partner(), signed_in("manager")
    before = models.AuditEntry.objects.count()
    vendor.configure()
    assert models.AuditEntry.objects.count() == before
    vendor.configure(timeout_seconds=9, credentials={"token": "the-new-secret"}, route=[])
    removed, changed = manager.get("/audit/", {"kind": "settings"}).context["page"].rows[:2]
    assert (removed.action, removed.subject) == ("route.removed", "main ZM ZMW")
    assert changed.detail == "encrypted_credentials: (not shown), timeout_seconds: 5 → 9"
    said = words(manager.get("/audit/"))
    assert all(
        each in said for each in ("Credentials: (not shown) Timeout seconds: 5 → 9", "Country: ZM", "Active: Yes")
    )


def test_who_held_which_role_is_logged_however_it_was_changed(desk, signed_in):
    admin, user = signed_in("administrator", "admin", is_staff=True), User.objects.create_user("amani", password="x")
    fields = {"username": "amani", "is_active": "on", "date_joined_0": "2027-01-01", "date_joined_1": "10:00"}
    admin.post(f"/admin/auth/user/{user.pk}/change/", fields | {"groups": Group.objects.get(name="approver").pk})
    User.objects.filter(pk=user.pk).update(is_superuser=True)
    user.delete()
    entries = models.AuditEntry.objects.filter(subject="amani").exclude(action__startswith="proposal").order_by("id")
    assert [(each.action, each.detail) for each in entries][1:4] == [
        ("role.added", "approver"),
        ("user.changed", "is_superuser: false → true"),
        ("role.removed", "approver"),
    ]
    assert [each.actor == "admin" for each in entries] == [False, True, False, False, False]
    assert user.password not in str([each.detail for each in entries])


def test_switching_approval_off_takes_a_second_person_where_there_is_one(desk, signed_in):
    desk.uncheckable()
    admin, operator = signed_in("administrator"), signed_in("operator")
    unsure, _ = desk.watch(TIMEOUT)[0], desk.watch(NO_ACCOUNT, [2])
    assert "Nobody is asking" in operator.submit("/approvals/switch-off/agree/")
    assert "Give a reason" in admin.submit("/approvals/switch-off/")
    admin.submit("/approvals/switch-off/", reason="One operator")
    assert "their own" in admin.submit("/approvals/switch-off/agree/")
    assert models.Installation.objects.get().two_people
    operator.submit("/approvals/switch-off/agree/")

    operator.press(unsure, "mark_paid", partner_reference="R1", **GROUNDS)
    operator.go_on(operator.preview("/dead-letters/bulk/", action="fail"), "confirm", reason="Refunded")
    assert (desk.count("paid"), desk.count("failed")) == (1, 1)
    operator.submit("/approvals/switch-on/")
    assert [(actor, action) for actor, action, _ in logged(admin, text="two_people")] == [
        ("operator", "two_people.switched_on"),
        ("operator", "two_people.switched_off"),
        ("administrator", "two_people.asked_to_switch_off"),
    ]


def test_the_only_person_switches_approval_off_alone(desk, signed_in):
    signed_in("viewer"), signed_in("operator", is_active=False)
    admin = signed_in("administrator", is_superuser=True)
    admin.submit("/approvals/switch-off/", reason="Just me")
    assert "approval is switched off" in admin.get("/").text
    assert logged(admin, text="no second person") == [
        ("administrator", "two_people.switched_off", "Two-person approval")
    ]


def test_everything_that_code_or_a_trigger_logs_has_one_kind(db):
    call = re.compile(
        r'(?:record|entry|_update_and_audit)\(\s*(?:[\w.]+(?:\(request\))?,\s*|f?"[\w {}]*",\s*){0,2}f?"(\w+)\.'
    )
    sources = (path.read_text() for folder in ("payouts", "project") for path in (CHECKOUT / folder).rglob("*.py"))
    with connection.cursor() as cursor:
        cursor.execute("SELECT tgargs FROM pg_trigger WHERE tgname = 'log_change'")
        topics = {bytes(arguments).split(b"\0")[0].decode() for (arguments,) in cursor}
    topics |= {topic for source in sources for topic in call.findall(source)}
    assert sorted(topics) == sorted(topic for kind in KINDS.values() for topic in kind.topics)


def test_a_filter_reaches_every_entry(signed_in):
    manager = signed_in("manager")
    for kind, action in {"rules": "rule.added", "proposals": "proposal.approved", "other": "ruler.new"}.items():
        record("amani", action, "It", "note: in free words")
        assert logged(manager, kind=kind) == [("amani", action, "It")]
        assert "note: in free words" in words(manager.get("/audit/", {"kind": kind}))
