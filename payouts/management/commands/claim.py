import shutil
from pathlib import Path
from typing import Any

from django import forms
from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from partners.codes import money_words
from partners.models import Partner
from payouts.base.periods import day_in_words
from payouts.models import Claim
from payouts.owed.claims import actions, company, figures, sending, sheet
from payouts.owed.claims.forms import SendingForm
from payouts.owed.claims.letter import as_document
from payouts.policy.facts import NotAllowedError
from payouts.reconcile.jobs import catch_up
from payouts.store import files
from payouts.store.db import session_lock

ACTOR = "payoutdesk claim"


class Command(BaseCommand):
    help = "Claims all that a partner owes, and writes the letter and the sheet. Run again, it claims only what is new."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("partner", help="its slug")
        parser.add_argument("--out", type=Path, default=Path(), metavar="FOLDER", help="this one by default")
        parser.add_argument("--draft", action="store_true", help="leave it a draft, and do not mark it as sent")
        parser.add_argument("--reply-by", metavar="YYYY-MM-DD", help=f"in {sending.DAYS_TO_REPLY} days by default")
        parser.add_argument("--ticket", default="", help="the partner's ticket number")
        details = parser.add_argument_group("your company, which is asked for once and then remembered")
        details.add_argument("--company", dest="name", metavar="NAME")
        details.add_argument("--address")
        details.add_argument("--contact", help="whom the partner answers")
        details.add_argument("--account", help="your account at this partner, such as a merchant ID")

    def handle(self, *args: Any, partner: str, out: Path, draft: bool, **options: Any) -> None:
        if (found := Partner.objects.filter(slug=partner).first()) is None:
            raise CommandError(f"No partner has the slug {partner}.")
        reply_by = options["reply_by"] or sending.usual_reply_by(Claim())
        terms = _cleaned(SendingForm({"reply_by": reply_by, "ticket": options["ticket"]}), {"reply_by": "reply-by"})
        _save_company(found, options)
        try:
            out.mkdir(parents=True, exist_ok=True)
            catch_up()
            with session_lock("claim command", partner, wait_seconds=float("inf")):
                for claim in self._claims(found):
                    if not (draft or claim.sent_at or claim.sending_by):
                        sending.mark_as_sent(claim, **terms, by=ACTOR)
                    sending.finish(claim)
                    self._write(claim, out)
        except NotAllowedError as error:
            raise CommandError(str(error)) from None
        except OSError as error:
            raise CommandError(f"Cannot write to {out}: {error.strerror}. Run this again with another --out.") from None

    def _claims(self, partner: Partner) -> list[Claim]:
        """Its drafts, with all that is unclaimed. If there is none, the claims that it has yet to settle."""
        while figures.claimable().filter(partner=partner).exists():
            actions.gather(partner, figures.claimable(), by=ACTOR)
        its = figures.with_status(partner.claims.filter(recall=None)).order_by("id")
        if drafts := list(its.filter(status=figures.ClaimStatus.DRAFT)):
            return drafts
        sent = list(its.filter(status=figures.ClaimStatus.SENT))
        said = "is in a claim already, so no new one was made" if sent else "is settled, so there is nothing to claim"
        self.stderr.write(f"All that {partner} was found to owe {said}.", str)
        return sent

    def _write(self, claim: Claim, folder: Path) -> None:
        claimed = (money_words(each.claimed, code) for code, each in figures.totals([claim])[claim.pk].items())
        state = f"marked as sent, to answer by {day_in_words(claim.reply_by)}" if claim.reply_by else "a draft"
        letter = folder / claim.file_name("letter.html")
        letter.write_text(as_document(claim, claim.letter or sending.draft_letter(claim)), encoding="utf-8")
        paths = {extension: folder / claim.file_name(f"sheet.{extension}") for extension in sheet.CONTENT_TYPES}
        if claim.sent_at:
            for extension, path in paths.items():
                with path.open("wb") as file:
                    file.writelines(files.parts_of(claim.files[extension]))
        else:
            with sheet.written(sending.draft_lines(claim)) as written:
                for extension, path in paths.items():
                    shutil.copyfile(written[extension], path)
        self.stdout.write(f"{claim} to {claim.partner}, for {' and '.join(claimed)}: {state}.")
        for each in (letter, *paths.values(), f"{settings.PUBLIC_URL}{claim.get_absolute_url()}"):
            self.stdout.write(str(each))


def _save_company(partner: Partner, options: dict[str, Any]) -> None:
    account = company.account_field(partner.slug)
    given = {name: options[name] for name in company.DETAILS} | {account: options["account"]}
    details = company.stored_details() | {name: value for name, value in given.items() if value is not None}
    form = company.CompanyForm(details, partners=[partner], is_account_needed=True)
    _cleaned(form, {"name": "company", account: "account"})
    form.save(ACTOR)


def _cleaned(form: forms.Form, options: dict[str, str]) -> dict[str, Any]:
    """`options` has the name of each field's option, where that is another."""
    if not form.is_valid():
        problems = (f"--{options.get(name, name)}: {' '.join(map(str, why))}" for name, why in form.errors.items())
        raise CommandError("\n".join(["Nothing was done.", *problems]))
    return form.cleaned_data
