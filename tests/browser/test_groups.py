import io

import python_calamine
import xlsxwriter

from project.devtools.harness import payout, wait_for
from tests.browser.steps import GROUNDS, act_on_all, approve, fill_in, press, shows, shows_state
from tests.support.desk import BAD_GATEWAY, TIMEOUT


def test_failures_that_join_a_group_while_its_retry_awaits_approval_are_not_retried(desk, visit):
    vendor = desk.partner()
    vendor.next_sends(*["recipient_limit"] * 5)
    shown = desk.order_many(3)
    desk.start()
    wait_for(lambda: desk.count("dead_letter") == 3)
    page = visit("operator", "/dead-letters/")
    page.locator("[data-row] a").click()
    act_on_all(page, "Retry")
    shows(page, "Included 3 751.50 ZMW")
    press(page, "Propose for 3 payouts")
    shows_state(page, "Awaits approval")

    late = desk.order_many(2)
    wait_for(lambda: desk.count("dead_letter") == 5)
    approve(visit, "Retry: 3 payouts")
    shows(page, "3 done")
    wait_for(lambda: desk.count("paid") == 3)
    assert [desk.payout(each)["state"] for each in shown + late] == ["paid"] * 3 + ["dead_letter"] * 2
    assert len(vendor.payments) == 3


def test_last_weeks_payouts_under_new_references_are_pointed_out_before_approval(desk, visit, skip_ahead):
    vendor = desk.partner()
    desk.order_many(2)
    desk.start()
    wait_for(lambda: desk.count("paid") == 2)
    skip_ahead(days=7)
    vendor.always("recipient_limit", "sends")
    desk.post(
        "/payouts/bulk", {"payouts": [payout(1, "again"), payout(2, "again") | {"amount": "99"}, payout(3, "new")]}
    )
    wait_for(lambda: desk.count("dead_letter") == 3)
    page = visit("operator", "/dead-letters/")
    act_on_all(page, "Retry")
    press(page, "Propose for 3 payouts")
    approver = visit("approver", page.url)
    shows(approver, "1 included Another recent payout has the same account and amount.")
    press(approver, "again-1")
    shows(approver, "order-1 (paid) has the same account and amount.")


def test_an_outage_of_600_is_asked_about_handed_over_and_decided_from_the_answers(desk, visit):
    desk.uncheckable()
    desk.watch(BAD_GATEWAY, range(590))  # a bulk action takes three steps over them
    desk.watch(TIMEOUT, range(590, 600))
    desk.start()
    page = visit("operator", "/")
    press(page, "Unsure, to decide 600")
    page.locator("[data-row]", has_text="HTTP 502").get_by_role("link").click()
    page.get_by_text("Ask the partner").click()
    with page.expect_download() as download:
        press(page, "Export a sheet")
    press(page, "Mark as waiting")
    fill_in(page, {"ticket number": "SUP-42", "next shift": "They promised it by noon"}, "Confirm for 590 payouts")
    shows(page, "590 done")

    workbook = python_calamine.load_workbook(io.BytesIO(download.value.path().read_bytes()))
    headings, *rows = workbook.get_sheet_by_index(0, load_merged_cells=False).to_python()
    answers = [("pending", ""), *[("Paid", 5512309876)] * 350, *[("not paid", "")] * 239]
    filled = io.BytesIO()
    with xlsxwriter.Workbook(filled) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, headings)
        for number, (row, answer) in enumerate(zip(rows, answers, strict=True), 1):
            sheet.write_row(number, 0, [row[0], *answer, *row[3:]])

    next_shift = visit("operator", "/", "night")
    shows(next_shift, "Ticket SUP-42 590 at main")
    press(next_shift, "Upload answers")
    next_shift.get_by_label("Who answered").select_option("main")
    next_shift.get_by_label("Their answers").set_input_files(
        {"name": "a.xlsx", "mimeType": "", "buffer": filled.getvalue()}
    )
    press(next_shift, "Preview")
    shows(next_shift, "1 left out “pending” is neither paid nor not paid.")
    next_shift.get_by_label("written word").check()
    fill_in(next_shift, GROUNDS, "Propose for 589 payouts")
    approver = approve(visit, "Apply the partner's answers")
    shows(approver, "350 applied: mark paid")
    shows(approver, "239 applied: mark not paid")
    assert [desk.count(state) for state in ("paid", "dead_letter", "unsure")] == [350, 239, 11]


def test_a_bulk_decision_gives_each_payout_its_own_fresh_check(desk, visit):
    vendor = desk.partner(check_after_seconds=[3600])
    vendor.next_sends("lose_request", "drop_reply", "lose_request")
    desk.order_many(3)
    desk.start()
    wait_for(lambda: desk.count("unsure") == 3)
    page = visit("operator", "/unsure/")
    act_on_all(page, "Mark not paid")
    fill_in(page, GROUNDS, "Propose for 3 payouts")
    approve(visit, "Mark not paid")
    shows(page, "2 applied")
    shows(page, "1 not applied The partner says that it paid")
    assert (desk.count("dead_letter"), len(vendor.requests("send"))) == (2, 3)


def test_a_queue_is_worked_by_keyboard(desk, visit):
    desk.uncheckable()
    desk.watch(TIMEOUT, range(60))
    desk.start()
    page = visit("operator", "/")

    def type_keys(*keys, then):
        for key in keys:
            page.keyboard.press(key)
        page.wait_for_url(then)

    type_keys("g", "u", then="**/unsure/")
    type_keys("j", "Enter", then="**view=payouts")
    page.get_by_label("Tick theirs-3", exact=True).check()
    group = page.url
    page.goto(f"{group}&amount=250.50")  # the same rows, but another list
    shows(page, "Act on all 60")
    page.goto(group)
    assert page.locator(".scroll").evaluate("table => table.scrollWidth <= table.clientWidth")
    page.get_by_label("Tick theirs-4", exact=True).check()
    type_keys("n", then="**after=*")
    type_keys("j", "j", "x", "ArrowDown", "ArrowDown", "k", "x", "a", then="**after=*")
    shows(page, "3 ticked, 1 not on this page.")
    shows(page, "Act on 3 ticked")
    page.get_by_role("button", name="Assign to me").press("Enter")
    shows(page, "theirs-4")
    shows(page, "theirs-51")
    shows(page, "theirs-52")
    page.wait_for_load_state()
    type_keys("a", "Enter", then="**/bulk/*/")
    shows(page, "3 done")
    type_keys("/", *"0760000007", "Enter", then="**/payouts/*-*/")
    shows(page, "Payout theirs-7")
    page.keyboard.press("?")
    assert page.get_by_role("dialog", name="Keyboard").is_visible()


def test_filters_live_in_the_address_and_the_export_follows_them(desk, visit):
    desk.uncheckable()
    desk.watch(TIMEOUT, [1, 2])
    desk.watch(BAD_GATEWAY, [3])
    page = visit("operator", "/unsure/?view=payouts")
    page.get_by_label("Error code").select_option("timeout")
    press(page, "Filter")
    press(page, "Created")
    page.wait_for_url("**error_code=timeout**sort=newest")
    with page.expect_download() as download:
        press(page, "Export CSV")
    page.get_by_label("Tick theirs-1").check()
    with page.expect_download() as ticked:
        press(page, "Export CSV")
    assert len(ticked.value.path().read_text().splitlines()) == 2
    page.goto(f"/unsure/?view=payouts&only={page.get_by_label('Tick theirs-1').get_attribute('value')}")
    with page.expect_download() as named:
        press(page, "Export CSV")
    assert named.value.path().read_text() == ticked.value.path().read_text()
    assert [line.split(",")[1] for line in download.value.path().read_text().splitlines()[1:]] == [
        '"theirs-2"',
        '"theirs-1"',
    ]
