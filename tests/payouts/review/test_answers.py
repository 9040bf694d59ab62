import io

import pytest
import xlsxwriter
from django.core.files.uploadedfile import SimpleUploadedFile

from payouts import models
from payouts.review import answers
from payouts.review.answers import read_answers
from payouts.review.execute import UNCHECKED
from payouts.tables.mappings import TableMapping
from tests.support.desk import BAD_GATEWAY, NO_ACCOUNT, TIMEOUT, observation
from tests.support.person import GROUNDS


def transfer(number):
    return observation(number=number)["transfer"]


@pytest.fixture
def operator(desk, signed_in):
    desk.uncheckable()
    desk.uncheckable("other")
    return signed_in("operator")


def test_the_sheet_has_what_support_needs_and_only_that_partners_transfers(desk, operator):
    desk.watch(BAD_GATEWAY)
    desk.observe(observation("check", {"status": 500, "body": "=cmd"}))
    desk.watch(TIMEOUT, [2], partner="other")
    assert "one partner" in operator.get("/unsure/sheet/", follow=True).text
    (row,) = operator.table("/unsure/sheet/", partner="main", format="csv")
    assert row["Transfer reference"] == transfer(1)
    assert (row["Reply to the last send"], row["Reply to the last check"]) == (
        "HTTP 502 <html>Bad gateway</html>",
        "HTTP 500 =cmd",
    )
    assert (row["Amount"], row["Account"], row["Sends"]) == ("250.50", "'+260760000001", "1")


def test_only_a_plain_answer_about_the_transfer_in_question_is_taken(desk, operator, signed_in):
    desk.watch(TIMEOUT, range(1, 13))
    desk.watch(TIMEOUT, [9, 16, 17, 17])
    desk.watch(TIMEOUT, [13], partner="other")
    desk.watch(NO_ACCOUNT, [14, 15])
    desk.watch(TIMEOUT, [15], transfer="the next transfer")
    rows = {
        f"{transfer(1)};SUCCESSFUL;R1;250,50;zmw;1": "",
        f"{transfer(2).upper()};Not paid.;;;;": "",
        "theirs-3;failed;;;;": "",
        f"{transfer(4)};pending;;;;": "neither paid nor not paid",
        f"{transfer(5)};paid?;;;;": "neither paid nor not paid",
        f"{transfer(6)};;;;;": "no answer",
        f"{transfer(7)};paid;;25,05;;": "amount is not",
        f"{transfer(8)};paid;5.51E+09;;;": "rounded",
        f"{transfer(9)};not received;;;;1": "sent again",
        f"{transfer(10)};paid;;;;": "differ",
        f"{transfer(10)};failed;;;;": "differ",
        f"{transfer(11)};paid;;;;": "",
        f"{transfer(11)};completed;;;;": "says the same",
        f"{transfer(12)};paid;;;USD;": "currency is not",
        f"{transfer(13)};paid;;;;": "no transfer with this reference",
        f"{transfer(14)};paid;;;;": "",
        f"{transfer(15)};failed;;;;": "another is in question",
        "theirs-15;paid;;;;": "Several transfers",
        "THEIRS-16;paid;;;;": "no transfer with this reference",
        f"{transfer(17)};not found;;;;": "no Sends column",
        "Total;;;3757,50;;": "no transfer with this reference",
    }
    bulk = operator.upload("\n".join(["payoutId;Status;Receipt;Amount;Currency;Sends", *rows]))
    for (result, cause), expected in zip(operator.results(bulk), rows.values(), strict=True):
        assert expected in cause
        assert result == ("left_out" if expected else "included")
    assert "required" in operator.go_on(bulk, "confirm", **GROUNDS)
    operator.go_on(bulk, "confirm", written_word="on", **GROUNDS)
    signed_in("approver").go_on(bulk, "approve")
    assert operator.listed("/payouts/", state="paid") == ["theirs-14", "theirs-11", "theirs-1"]
    assert ("paid_late", "page") in desk.alerts()
    assert operator.listed("/dead-letters/", reason="marked_not_paid") == ["theirs-2", "theirs-3"]
    assert operator.listed("/payouts/", q="R1") == ["theirs-1"]
    assert set(models.Decision.objects.values_list("attachment__name", flat=True)) == {"answers.csv"}
    assert signed_in("viewer").get(bulk).status_code == 403


@pytest.mark.parametrize(
    ("headings", "cells", "result", "remark"),
    [
        ("Result,Payment Status", "SUCCESS,FAILED", "left_out", "different answers"),
        ("Answer,Status,HTTP status", ",Failed,200", "included", ""),
        ("Status,M-Pesa Receipt", "not paid,RKT12AB9", "left_out", "has a receipt"),
        ("Status,Receipt", "not paid,N/A", "included", ""),
        ("Status,Amount,Amount paid", "paid,250.50,25.05", "left_out", "amount is not"),
        ("Status,Amount,Currency", "failed,0.00,K", "included", ""),
        ("Status,Amount", "paid,USD 250.50", "left_out", "currency is not"),
        ("Status,MSISDN", "paid,260760000002", "left_out", "account is not"),
        ("Status,MSISDN,Phone", "paid,0760000001,2607****001", "included", ""),
        ("Status,Phone", "paid,2607****002", "left_out", "account is not"),
        ("Status,Phone", "paid,26076xx00001", "included", ""),
        ("Status,Phone", "paid,#256760000001", "left_out", "account is not"),
        ("Status,Phone", "paid,260971234567#", "left_out", "account is not"),
        ("Status,Phone", "paid,2.6076E+11", "included", ""),
        ("Status,Type", "Completed,Reversal", "left_out", "reversal"),
        ("Status,Type", "Failed,Reversal", "left_out", "reversal"),
        ("Status,Refund status", "Completed,Completed", "left_out", "reversal"),
        ("Status,Reversed,Receipt date,Partner ID", "Completed,No,R2,R2", "included", ""),
        ("Status,Reason", "paid,Reversed on 3 Jan", "left_out", "reversal"),
        ("Status,Amount (USD)", "paid,250.50", "left_out", "currency is not"),
        ("Status,IBAN", "paid,GB29NWBK60161331926819", "left_out", "account is not"),
        ("Status,Partner reference", "failed,88121", "included", ""),
        ("Status,Comments", "not paid,We will push it tonight", "left_out", "may still pay"),
        ("Status,Comments", "not paid,Was paid on 4 Jan", "left_out", "speaks of a payment"),
        ("Status,Agent,", "not paid,Will Banda,Credited on 4 Jan", "left_out", "speaks of a payment"),
        ("Status,Date paid", "failed,2027-01-04", "left_out", "gives a day"),
        ("Status,Agent,Comments", "not paid,Will Banda,The wallet was never credited", "included", "added a remark"),
        ("Status,Reason", "Success,Failed at the network", "left_out", "says otherwise"),
        ("Status,Receipt", "paid,R2", "included", "same receipt number"),
    ],
)
def test_the_rest_of_a_row_can_speak_against_its_answer(desk, operator, headings, cells, result, remark):
    _, other = desk.watch(TIMEOUT, [1, 2])
    operator.press(other, "mark_paid", partner_reference="R2", **GROUNDS)
    bulk = operator.upload(f"Our reference,Your reference,{headings}\nBANK-9,{transfer(1).replace('-', '')},{cells}")
    (row,) = operator.table(f"{bulk}export.csv")
    assert (row["Reference"], row["Result"]) == ("theirs-1", result)
    said = (row["Cause"] + row["Warning"]).replace(UNCHECKED, "")
    assert remark in said if remark else said == ""


def test_a_mapping_gives_the_answers_words_and_silences_no_other_column(desk, operator):
    desk.watch(TIMEOUT, range(1, 5))
    cells = ["Payé,,", "Payé,Failed,", "Payé,,25.05", "En cours,,"]
    data = "\n".join(["Numéro,Réponse,Status,Amount", *(f"{transfer(n)},{each}" for n, each in enumerate(cells, 1))])
    columns, words = {"reference": "Numéro", "answer": "Réponse"}, {"answer": {"payé": "mark_paid"}}
    mapping = TableMapping("Theirs", columns, ("Status", "Amount"), meanings=words)
    paid, *others = read_answers(data.encode(), "main", mapping=mapping).rows
    assert (paid.action, paid.why) == ("mark_paid", "")
    for row, cause in zip(others, ["different answers", "amount is not", "neither paid"], strict=True):
        assert cause in row.why


def test_a_file_that_cannot_be_read_says_why_and_is_not_kept(operator):
    said = operator.submit("/answers/", partner="main", file=SimpleUploadedFile("a.csv", b"Reference,Answer\n"))
    assert "no rows" in said
    assert not models.Attachment.objects.exists()
    assert not models.FilePart.objects.exists()


def test_a_file_with_no_column_of_answers_says_so_and_is_no_evidence(operator):
    assert "headed “Answer”" in operator.get(operator.upload("Reference,Amount\n1,2")).text
    assert not models.Attachment.objects.exists()


def test_a_remark_is_read_for_what_it_says_of_the_money():
    paid = [
        "Not paid on 3 Jan, but paid on 4 Jan",
        "no issue paid",
        "It went through",
        "Funds were transferred on 4 Jan",
        "Deposited on 4 Jan",
        "Payé le 4 janvier",
        "SUCCESS_LATE",
    ]
    unpaid = ["Wasn\u2019t paid", "Could not be completed", "No funds were received", "Unsuccessful", "Invalid payee"]
    assert [each for each in paid + unpaid if answers._speaks_of_payment(each)] == paid
    still_open = ["Not yet", "Under investigation", "We'll resend"]
    assert [
        each for each in [*still_open, *unpaid, "It will not be paid"] if answers._may_still_pay(each)
    ] == still_open


def test_the_remark_stays_with_the_dead_letter_and_the_receipt_is_on_the_proof(desk, operator, signed_in):
    unpaid, paid = desk.watch(TIMEOUT, [1, 2])
    rows = f"{transfer(1)},not paid,,The wallet is barred\n{transfer(2)},paid,FT270040071,"
    bulk = operator.upload(f"Reference,Status,Bank transaction ID,Remarks\n{rows}")
    operator.go_on(bulk, "confirm", written_word="on", **GROUNDS)
    signed_in("approver").go_on(bulk, "approve")
    assert "The partner wrote: not paid; The wallet is barred" in operator.get(f"/payouts/{unpaid}/").text
    assert "FT270040071" in operator.get(f"/payouts/{paid}/proof/").text


def test_a_receipt_is_found_under_its_usual_headings_and_nothing_else_is_taken_for_one(desk, operator):
    desk.watch(TIMEOUT)
    for headings, cells, receipt in [
        ("Customer ID,Transaction ID", "C7,881", "881"),
        ("Ticket ref,UTR No.", "T7,HDFCN2700", "HDFCN2700"),
        ("Receipt,M-Pesa transaction code", "N/A,RKTQDMWABC", "RKTQDMWABC"),
        ("Payment reference,Batch ID,Receipt", "theirs-1,B7,0", ""),
    ]:
        (row,) = read_answers(f"Transfer,Status,{headings}\n{transfer(1)},paid,{cells}".encode(), "main").rows
        assert (row.why, row.given.partner_reference) == ("", receipt), headings


def test_a_hidden_row_or_the_same_number_in_another_country_is_no_answer(desk, operator):
    desk.watch(TIMEOUT, [1, 2])
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        rows = ["Reference", "Status", "Phone"], [transfer(1), "failed"], [transfer(2), "paid", "256760000002"]
        for number, cells in enumerate(rows):
            sheet.write_row(number, 0, cells, book.add_format())
        sheet.set_row(1, options={"hidden": True})
    hidden, abroad = read_answers(content.getvalue(), "main").rows
    assert ("is hidden" in hidden.why, abroad.why) == (True, "Its account is not the transfer's.")
