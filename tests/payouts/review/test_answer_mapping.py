"""Mapping a partner's answers whose headings are not recognised."""

import pytest

from payouts import models
from payouts.store import files
from tests.support.desk import TIMEOUT, observation
from tests.support.person import GROUNDS

WORDS = {"answer-oui": "mark_paid", "answer-non": "mark_not_paid"}


def answers(*rows, more=""):
    lines = [f"{observation(number=number)['transfer']};{row}" for number, row in enumerate(rows, 1)]
    return "\n".join([f"Votre code;Statut;Reçu{more}", *lines])


@pytest.fixture
def operator(desk, signed_in):
    desk.uncheckable()
    desk.watch(TIMEOUT, [1, 2, 3])
    return signed_in("operator")


def test_mapped_answers_are_previewed_and_approved_by_someone_who_sees_the_mapping(operator, signed_in):
    content = answers("Oui;R1", "Non;", "Bof;")
    screen = operator.upload(content)
    form = operator.get(screen).context["form"]
    assert form.chosen == {"reference": "Votre code", "answer": "Statut", "receipt": "Reçu"}
    assert (form.preview.left_out, models.Attachment.objects.count()) == (3, 0)

    bulk = operator.preview(screen, **WORDS)
    assert [result for result, _ in operator.results(bulk)] == ["included", "included", "left_out"]
    assert files.content_of(models.Attachment.objects.get().id) == content.encode()
    operator.go_on(bulk, "confirm", written_word="on", **GROUNDS)
    assert set(models.Decision.objects.values_list("kind", "state", "partner_reference")) == {
        ("paid", "proposed", "R1"),
        ("not_paid", "proposed", ""),
    }
    summary = signed_in("approver").get(bulk).text.partition('id="mapping"')[2].partition("</section>")[0]
    assert "“non” means <b>mark not paid" in summary
    assert models.AuditEntry.objects.filter(detail__contains="“Statut” as Answer").exists()

    again = operator.get(operator.upload(answers("Oui;R1"))).context["form"]
    assert again["answer-oui"].value() == "mark_paid"


@pytest.mark.parametrize(
    ("word", "meaning"),
    [("failed", "mark_paid"), ("pending", "mark_not_paid"), ("reversed", "mark_paid"), ("credited", "mark_not_paid")],
)
def test_a_word_that_we_know_cannot_be_turned_round(operator, word, meaning):
    page = operator.post(operator.upload(answers(f"{word};")), {f"answer-{word}": meaning}, HTTP_HX_REQUEST="true")
    form = page.context["form"]
    assert form.problem or [row.action for row in form.preview.rows] != [meaning]


def test_nor_can_a_plain_word_of_another_language(operator):
    open_words = ["En attente", "Pas encore payé", "Pendiente", "Em processamento", "In Bearbeitung", "Tertunda"]
    open_words += ["Unknown", "TIMED_OUT", "Submitted", "Inconnu", "Remboursé", "Estornado"]
    expected = {
        **{word: [] for word in open_words},
        **{word: ["mark_paid"] for word in ("Payé", "Réussi", "Pagado", "Sent")},
        **{word: ["mark_not_paid"] for word in ("Non payé", "Échec", "No pagado", "Gagal")},
    }
    content = "\n".join(["Votre code;Statut", *(f"{observation(number=1)['transfer']};{word}" for word in expected)])
    ((_, fields),) = operator.get(operator.upload(content)).context["form"].word_groups()
    offered = {each.label.strip("“”"): [value for value, _ in each.field.choices if value] for each in fields}
    assert {word: offered.get(word, []) for word in expected} == expected


def test_a_code_of_minus_one_does_not_take_the_meaning_of_one(operator):
    bulk = operator.preview(operator.upload(answers("1;R1", "-1;")), **{"answer-1": "mark_paid"})
    assert [result for result, _ in operator.results(bulk)] == ["included", "left_out"]


@pytest.mark.parametrize(
    ("heading", "cell", "answer", "fields", "cause"),
    [
        ("Receipt no", "R9", "Non", {"receipt_column": ""}, "has a receipt"),
        ("Receipt no", "R9", "Non", {"receipt_column": "Reçu"}, "has a receipt"),
        ("Date de paiement", "2027-01-04", "Non", {}, "day on which it was paid"),
        ("Commentaire", "En attente chez la banque", "Non", {}, "may still pay"),
        ("Commentaire", "Remboursé hier", "Oui", {}, "reversal"),
        ("Remboursé", "Oui", "Oui", {}, "reversal"),
        ("Montant payé", "1,00", "Oui", {}, "amount"),
        ("Numéro de compte", "+260769999999", "Oui", {}, "account"),
    ],
)
def test_a_mapped_file_gets_the_checks_of_a_recognised_one(operator, heading, cell, answer, fields, cause):
    screen = operator.upload(answers(f"{answer};;{cell}", more=f";{heading}"))
    (row,) = operator.post(screen, WORDS | fields, HTTP_HX_REQUEST="true").context["form"].preview.rows
    assert cause in row.why


def test_the_chosen_receipt_comes_before_one_that_is_recognised(operator):
    screen = operator.upload(
        f"Votre code;Receipt no;Statut;Reçu\n{observation(number=1)['transfer']};T9;Oui;R1", "<i>.csv"
    )
    page = operator.post(screen, WORDS | {"receipt_column": "Reçu"}, HTTP_HX_REQUEST="true")
    assert [row.given.partner_reference for row in page.context["form"].preview.rows] == ["R1"]
    assert "<i>" not in operator.get(screen).text


def test_a_column_that_speaks_against_an_answer_cannot_be_mapped_away(operator):
    screen = operator.upload(answers("Oui;R1;250.50;yes", "Oui;R2;1.00;no", more=";Amount;Reversed"))
    unchosen = WORDS | {"amount_column": "", "reversal_column": ""}
    assert "“Reversed”" in operator.post(screen, unchosen | {"receipt_column": "Reversed"}).context["form"].problem
    (_, reversed_), (_, other_amount) = operator.results(operator.preview(screen, **unchosen))
    assert ("reversal" in reversed_, "amount" in other_amount) == (True, True)


def test_the_wrong_column_of_references_is_pointed_out(operator):
    screen = operator.upload(answers("Oui;R1"))
    page = operator.post(screen, WORDS | {"reference_column": "Reçu", "receipt_column": ""})
    assert "“Reçu” has no reference" in page.context["form"].problem
    assert not models.BulkAction.objects.exists()


def test_only_its_uploader_can_map_a_file_and_only_while_it_is_kept(operator, signed_in):
    screen = operator.upload(answers("Oui;R1"))
    assert "Upload it again" in signed_in("approver").submit(screen, **WORDS)
    files.delete(screen.split("/")[2])
    assert "Upload it again" in operator.submit(screen, **WORDS)
    assert not models.BulkAction.objects.exists()
