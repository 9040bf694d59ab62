from payouts import models
from payouts.ui import saved_views


def test_a_view_of_any_list_is_saved_for_one_person_and_leads_nowhere_else(desk, signed_in, monkeypatch):
    mine, other = signed_in("viewer"), signed_in("operator")
    for query in ("state=paid", "state=failed&sort=oldest&after=5&only=6"):
        mine.post("/views/save/", {"name": "<Acme>", "path": "/payouts/", "query": query})
    view = models.SavedView.objects.get()
    assert view.get_absolute_url() == "/payouts/?state=failed&sort=oldest"
    other.post("/views/remove/", {"view": view.pk})
    menus = [(mine, "/payouts/"), (mine, "/unsure/"), (other, "/payouts/")]
    assert ["&lt;Acme&gt;" in who.get("/views/", {"path": path}).text for who, path in menus] == [True, False, False]
    for path in ("//elsewhere.example/", "/no-such-list/", ""):
        assert mine.post("/views/save/", {"name": "x", "path": path}).status_code == 400
    monkeypatch.setattr(saved_views, "MAX_VIEWS", 1)
    for name, refusal in (("More", "Remove one first"), (" ", "Give the view a name")):
        assert refusal in mine.post("/views/save/", {"name": name, "path": "/payouts/"}, follow=True).text
    assert [mine.post("/views/remove/", {"view": view.pk}).url for _ in range(2)] == [view.get_absolute_url(), "/"]
    assert not models.SavedView.objects.exists()
