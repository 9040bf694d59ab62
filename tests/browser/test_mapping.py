from playwright.sync_api import expect

from payouts.models import SavedMapping
from tests.browser.steps import press, shows
from tests.support.desk import TIMEOUT, observation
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


def choose_file(page, name, text):
    page.locator("[type=file]").set_input_files({"name": name, "mimeType": "text/csv", "buffer": text.encode()})
    press(page, "Preview")


def test_a_payout_file_is_mapped_wrongly_corrected_and_approved(desk, visit):
    desk.partner()
    page = visit("operator", "/payout-files/new/")
    choose_file(
        page,
        "wages.csv",
        "January wages\nStaff no,Voucher no,Employee,Amount,Net pay,Currency,Country,Paid by,Wallet,Network\n"
        "E1,jan-1,Amani Mfano,900,750.50,ZMW,Zambia,Cell,0760000123,mtn\n"
        "E2,jan-2,Zoé Mfano,1200,1000,ZMW,Zambia,Cell,0760000124,mtn",
    )
    press(page, "Map its columns")
    preview = page.locator("#preview")
    expect(preview).to_contain_text("0 of 2 rows")
    page.get_by_label("“Cell”").select_option("mobile_money")
    expect(preview).to_contain_text("900.00 ZMW")
    page.locator("[name=name_column]").select_option("Wallet")
    expect(preview).to_contain_text("“Wallet” is chosen twice")
    press(page, "Continue")
    expect(preview).to_contain_text("“Wallet” is chosen twice")
    page.locator("[name=name_column]").select_option("Employee")
    expect(preview).to_contain_text("2 of 2 rows")
    press(page, "Continue")
    shows(page, "2,100.00 ZMW")
    press(page, "Change the mapping")
    page.locator("[name=amount_column]").select_option("Net pay")
    expect(preview).to_contain_text("750.50 ZMW")
    press(page, "Continue")
    page.go_back()  # to the form of a preview that is gone
    shows(page, "has been mapped again")
    press(page, "wages.csv")
    press(page, "Submit 2 payouts")
    page = visit("approver", page.url.removeprefix(page.evaluate("location.origin")))
    expect(page.locator("#mapping")).to_contain_text("“Net pay”")
    press(page, "Approve and send")
    shows(page, "1,750.50 ZMW")


def test_a_partners_answers_are_mapped(desk, visit):
    desk.uncheckable()
    desk.watch(TIMEOUT, [1, 2])
    first, second = (observation(number=number)["transfer"] for number in (1, 2))
    page = visit("operator", "/answers/?partner=main")
    choose_file(page, "réponses.csv", f"Votre code;Statut;Reçu;Montant\n{first};Oui;R1;250,50\n{second};Non;;250,50")
    page.get_by_label("“Oui”").select_option("mark_paid")
    page.get_by_label("“Non”").select_option("mark_not_paid")
    expect(page.locator("#preview")).to_contain_text("1 paid, 1 not paid, 0 left out")
    press(page, "Continue")
    expect(page.locator("#mapping")).to_contain_text("“non” means mark not paid")
