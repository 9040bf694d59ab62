import json
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.http import QueryDict

from partners.codes import money_words
from payouts.audit import log as audit
from payouts.models import PostingKind
from payouts.owed.filters import FIGURES, select_owed
from payouts.owed.report import OwedRow, owed_rows, public_report, totals_of
from payouts.owed.wording import DEBTOR_WORDS
from payouts.owed.workbook import write_owed
from payouts.reconcile.discrepancies.debts import DEBTORS
from payouts.reconcile.fees.summary import unpriced_in_words
from payouts.reconcile.jobs import catch_up
from payouts.ui.lists import Selection

ACTOR = "payoutdesk owed"


class Command(BaseCommand):
    help = "Says what partners and customers owe us, and what we owe customers."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--partner", metavar="SLUG")
        parser.add_argument("--since", metavar="YYYY-MM-DD", help="the first day on which the money moved")
        parser.add_argument("--until", metavar="YYYY-MM-DD", help="the last day")
        parser.add_argument("--json", action="store_true", dest="as_json")
        parser.add_argument("--out", type=Path, metavar="FILE.xlsx", help="also write a workbook, with every line")

    def handle(self, *args: Any, as_json: bool, out: Path | None, **options: Any) -> None:
        query = QueryDict(mutable=True)
        query.update({name: str(options[name]) for name in ("partner", "since", "until") if options[name]})
        selection = select_owed(query)
        if not selection.is_valid:
            problems = {**selection.form.errors}
            raise CommandError(
                "\n".join(
                    f"--{name}: {'No partner has that slug.' if name == 'partner' else ' '.join(map(str, why))}"
                    for name, why in problems.items()
                )
            )
        if out and (out.suffix.lower() != ".xlsx" or not out.parent.is_dir()):
            raise CommandError("--out: Give a name that ends in .xlsx, in a folder that exists.")
        catch_up()
        rows = owed_rows(selection.rows)
        if out:
            self._write_workbook(out, selection, rows)
        for remark in unpriced_in_words(selection.form.cleaned_data):
            self.stderr.write(remark, str)
        if as_json:
            self.stdout.write(json.dumps(public_report(rows)))
        else:
            self._write_report(rows)

    def _write_workbook(self, out: Path, selection: Selection[Any], rows: list[OwedRow]) -> None:
        try:
            with out.open("wb") as file:
                write_owed(file, selection, rows)
        except OSError as error:
            raise CommandError(f"Cannot write {out}: {error.strerror}.") from None
        audit.record(ACTOR, "export.made", "Money owed", str(selection))
        self.stderr.write(f"Wrote {out}.", str)

    def _write_report(self, rows: list[OwedRow]) -> None:
        if not any(row.amount for row in rows if row.owed_by in DEBTORS):
            self.stdout.write("Nothing is owed, by the files that have been imported.")
        for whole, own in totals_of(rows, by_partner=False):
            self.stdout.write(f"{DEBTOR_WORDS[whole.owed_by].title}: {money_words(whole.amount, whole.currency)}")
            for row in (row for row in own if row.amount):
                where = row.partner.slug if row.partner else "(no partner)"
                payouts = ("payout" if row.owed_by in DEBTORS else "line") + "s" * (row.count != 1)
                amount = money_words(row.amount, row.currency)
                self.stdout.write(f"  {where:<18} {row.words:<30} {row.count:>9,} {payouts:<7} {amount:>22}")
            for kind in (kind for kind in PostingKind if whole.figures[kind]):
                self.stdout.write(f"  {FIGURES[kind]} so far: {money_words(whole.figures[kind], whole.currency)}")
