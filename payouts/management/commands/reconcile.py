import json
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.core.management import BaseCommand, CommandError, CommandParser
from django.utils.datastructures import MultiValueDict

from payouts.base.progress import Progress, StageReporter
from payouts.imports.periods import StatedPeriod
from payouts.models import Statement, UploadState
from payouts.models.fields import spelled_out
from payouts.policy.facts import NotAllowedError
from payouts.reconcile import importing, jobs, previewing
from payouts.reconcile.effects import public_result, public_total, recorded_effects
from payouts.reconcile.fees.checking import check_priced_fees
from payouts.reconcile.fees.summary import fees_in_words
from payouts.reconcile.formats.archives import ArchiveError
from payouts.reconcile.ledger.matching import match_ledger
from payouts.reconcile.locks import partner_locked
from payouts.reconcile.receiving import ReceivedFile
from payouts.reconcile.reports.trust import waits_in_words
from payouts.reconcile.statements.forms import StatementForm
from payouts.reconcile.statements.line_counts import LineCount, foreseen_counts, line_counts
from payouts.tables.errors import printable

ACTOR = "payoutdesk reconcile"


class Command(BaseCommand):
    help = "Imports a partner's statement or status report, or a ZIP of them. Discrepancies are no error."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("partner", help="its slug")
        parser.add_argument("file", type=Path)
        parser.add_argument("--json", action="store_true", dest="as_json")
        parser.add_argument("--since", metavar="YYYY-MM-DD", help="the first day that the file covers")
        parser.add_argument("--until", metavar="YYYY-MM-DD", help="the last day that it covers")
        parser.add_argument("--partial", action="store_true", help="it lists only some payments, so none is missing")
        parser.add_argument("--dry-run", action="store_true", help="say what it would change, and keep nothing")

    def handle(self, *args: Any, partner: str, file: Path, as_json: bool, dry_run: bool, **options: Any) -> None:
        self._stage = ""
        try:
            opened = file.open("rb")
        except OSError as error:
            raise CommandError(f"Cannot read {file}: {error.strerror}.") from None
        # Locked from the start, so that a worker does not take the import over.
        with opened, partner_locked(partner, wait_seconds=float("inf")):
            upload = UploadedFile(opened, file.name, size=file.stat().st_size)
            form = StatementForm({"partner": partner, **options}, MultiValueDict({"file": [upload]}))
            if not form.is_valid():
                raise CommandError("\n".join(f"{name}: {' '.join(map(str, why))}" for name, why in form.errors.items()))
            self._is_archive = form.unpacked.is_archive
            if dry_run:
                _fail_for(self._try_out(form, as_json=as_json))
                return
            file_received = self._import(form)
        match_ledger()  # the statement may have settled payouts
        _fail_for(self._report_all(file_received, as_json=as_json))

    def _import(self, form: StatementForm) -> ReceivedFile:
        try:
            file = form.receive(ACTOR)
        except NotAllowedError as error:
            raise CommandError(f"Its period was not corrected. {error}") from None
        for statement in file.statements:
            jobs.advance(statement, self._progress)
        if not file.new:  # the tariffs may have changed since
            check_priced_fees(form.cleaned_data["partner"])
        return file

    def _report_all(self, file: ReceivedFile, *, as_json: bool) -> list[str]:
        for note in file.notes() if file.is_archive else ():
            self.stderr.write(note, str)
        failures = [self._report(statement, is_new=is_new, as_json=as_json) for statement, is_new in file.received]
        if as_json and file.is_archive:
            self.stdout.write(json.dumps(public_total(file.statements)))
        return list(filter(None, failures))

    def _try_out(self, form: StatementForm, *, as_json: bool) -> list[str]:
        results: list[dict[str, Any]] = []
        failures = []
        for member in form.unpacked.members:
            statement, progress = form.unsaved(printable(member.name)), StageReporter(self._progress)
            try:
                effects = previewing.try_out(statement, progress, b"".join(member.pieces))
            except (importing.ImportStoppedError, ArchiveError) as stopped:
                failures.append(f"{statement.name} would not be imported. {stopped}")
                continue
            for remark in (*statement.remarks, "Nothing was changed. Without --dry-run, it does this:"):
                self.stderr.write(remark, str)
            result = {"lines": statement.summary["lines"], **statement.summary["foreseen"]}
            result |= {"effects": effects.public(), "remarks": statement.remarks}
            results.append({"name": statement.name} | result if self._is_archive else result)
            if not as_json:
                sentences = [each.sentence() for each in effects.listed] or ["No payout would change."]
                self._write(statement, foreseen_counts(statement), sentences)
        if as_json and results:
            total = {"lines": sum(each["lines"] for each in results), "statements": results}
            self.stdout.write(json.dumps(total if self._is_archive else results[0]))
        return failures

    def _write(self, statement: Statement, counts: list[LineCount], sentences: list[str]) -> None:
        if self._is_archive:
            self.stdout.write(f"\n{statement.name}")
        rows = [_row(each.title, each.lines) for each in counts]
        total = _row("Lines in the file", statement.summary.get("lines", 0))
        self.stdout.write("\n".join([*rows, total, "", *sentences]))

    def _progress(self, progress: Progress) -> None:
        if progress.label != self._stage:
            self._stage = progress.label
            self.stderr.write(progress.label, str)

    def _report(self, statement: Statement, *, is_new: bool, as_json: bool) -> str:
        """Returns why it was not imported, where that is an error."""
        page = f"{settings.PUBLIC_URL}{statement.get_absolute_url()}"
        if statement.state == UploadState.HELD:
            self.stderr.write(f"Nothing was changed. {statement.problem} Import or withdraw it at {page}")
        elif statement.state != UploadState.IMPORTED:
            advice = f" Map its columns at {page}" if statement.state == UploadState.NEEDS_MAPPING else ""
            return f"{statement.name} was not imported. {statement.problem}{advice}"
        elif not (is_new or self._is_archive):
            period = StatedPeriod.of(statement)
            self.stderr.write(f"This very file was imported before, so nothing was added. Its period: {period}.", str)
        for remark in statement.remarks:
            self.stderr.write(remark, str)
        result = public_result(statement)
        if as_json:
            if not self._is_archive:
                self.stdout.write(json.dumps(result))
            return ""
        done = recorded_effects(statement) if is_new else None
        opened = [_row(spelled_out(kind), count) for kind, count in result["discrepancies"].items()]
        found = ["Open discrepancies:", *opened, ""] if opened else ["No discrepancy is open."]
        found += waits_in_words(statement) if statement.is_report else fees_in_words(statement)
        sentences = [*found, *(each.done() for each in (done.listed if done else ())), page]
        self._write(statement, line_counts([statement])[statement.pk], sentences)
        return ""


def _fail_for(failures: list[str]) -> None:
    if failures:
        raise CommandError("\n".join(failures))


def _row(title: str, count: int) -> str:
    return f"{title:<48}{count:>10,}"
