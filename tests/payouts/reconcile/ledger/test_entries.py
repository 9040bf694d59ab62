"""Each entry counts once, by whichever road it comes and however often."""

from itertools import permutations

from payouts.models import LedgerEntry
from tests.support.ledger import charge, post_entries, refund


def counted(reference):
    return LedgerEntry.objects.filter(reference=reference, counts=True).count()


def test_a_retried_request_adds_nothing_and_keeps_twins(desk):
    entries = [charge("a", id="1"), charge("a", id="1"), refund("a"), refund("a"), charge("a", "-250.50", id="2")]
    assert post_entries(desk, *entries) == [201, 200, 201, 201, 201]
    assert post_entries(desk, *entries) == [200] * 5
    assert (counted("a"), LedgerEntry.objects.count()) == (4, 4)
    assert post_entries(desk, refund("a"), refund("a"), refund("a")) == [201, 200, 200]
    assert post_entries(desk) == []


def test_ids_and_times_tell_like_entries_apart_in_any_order(desk):
    requests = [
        [{}],
        [{"id": "1"}],
        [{"id": "2"}, {}],
    ]
    for number, ordered in enumerate(permutations(requests)):
        for request in ordered:
            own = [{name: f"{number}-{id_}" for name, id_ in each.items()} for each in request]
            post_entries(desk, *(refund(f"r{number}", **each) for each in own))
        assert counted(f"r{number}") == 2
    for at in ("09:00:00Z", "15:00:00Z", "17:00:00+02:00"):
        post_entries(desk, refund("timed", date=f"2026-12-01T{at}"))
    assert counted("timed") == 2


def test_a_bad_entry_is_refused_with_its_cause_and_stops_no_other(desk):
    post_entries(desk, charge("a", id="1", date="2026-12-01"))
    bad = {
        "id": [charge("b", id="1"), charge("c", "1", id="2")],
        "amount": [charge("b", each) for each in ("0", "-0", "1.005", "--1", 5)],
        "date": [charge("b", date=each) for each in ("01/12/2026", "2026-12-01T10:00:00", "0001-01-01", 20261201)],
        "type": [charge("b", type="fee")],
        "reference": [charge("b\n2")],
    }
    entries = [charge("c", id="2", currency="SLL"), *(each for cases in bad.values() for each in cases)]
    good, *results = desk.post("/ledger-entries", {"entries": entries}).json()["results"]
    assert good == {"status": 201}
    assert [each["error"]["errors"][0]["field"] for each in results] == [name for name in bad for _ in bad[name]]
    assert "already that of a charge of 250.50 ZMW for a on 2026-12-01" in results[0]["error"]["detail"]
    assert LedgerEntry.objects.count() == 2
    assert desk.post("/ledger-entries", {"entries": [charge("d")] * 1001}).status_code == 422
