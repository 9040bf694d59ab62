from playwright.sync_api import expect

from payouts.models import SavedMapping
from tests.browser.steps import press, shows
from tests.support.statements import import_file


def test_the_preview_follows_each_choice(desk, visit):
    desk.partner()
    statement = import_file(b"Day,Ref,Sum,Remark,Code\n03/04/2026,a,1.234,One,S1\n04/04/2026,b,20,Two,F1")
    page = visit("finance", f"/reconciliation/statements/{statement.pk}/mapping/")
    preview = page.locator("#preview")
    expect(preview).to_contain_text("could be 4 March 2026 or 3 April 2026")
    page.get_by_label("Order of dates").select_option("dmy")
    page.get_by_label("Decimal mark").select_option(",")
    expect(preview).to_contain_text("1,254.00 ZMW out")
    page.locator("[name=status_column]").select_option("Code")
    expect(preview).to_contain_text("“S1” is not a known status")
    page.get_by_label("“S1”").select_option("paid")
    expect(preview).to_contain_text("“F1” can be given a meaning")
    page.get_by_label("“F1”").select_option("failed")
    expect(preview).to_contain_text("1,234.00 ZMW out")
    press(page, "Save and continue")
    shows(page, "The mapping is saved")
    assert SavedMapping.objects.get().settings["meanings"] == {"status": {"s1": "paid", "f1": "failed"}}
