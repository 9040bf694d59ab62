import hashlib
from pathlib import Path
from typing import Any

import msgspec
from django.contrib.auth.models import User
from django.core.management import BaseCommand, CommandError, CommandParser

from partners.codes import money_words
from payouts.base.file_limits import MAX_UPLOAD_BYTES
from payouts.base.totals import total
from payouts.batches import actions, jobs
from payouts.batches.columns import field_to_give
from payouts.batches.entries import BatchContents
from payouts.batches.given import Given, clean_label
from payouts.batches.orders import given_value
from payouts.batches.reading import read_payout_file
from payouts.intake.schemas import PayoutIn
from payouts.models import Batch, BatchRowStatus, BatchState
from payouts.policy.facts import NotAllowedError
from payouts.policy.snapshot import Payout
from payouts.roles import people_who_may
from payouts.store.registry import load_registry
from payouts.tables.amounts import MARK_NAMES
from payouts.tables.errors import NeedsMappingError, TableError, printable

IF_LEFT_OUT = "Give what it leaves out, as in --set currency=ZMW --label wages-2027-01, or upload it in the browser."
ROWS_SHOWN = 20
WAIT_SECONDS = 5  # for a worker that is storing the same file


class Command(BaseCommand):
    help = "Reads a payout file, and holds its payouts until someone approves it on the desk."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--dry-run", action="store_true", help="store nothing")
        parser.add_argument("--json", action="store_true", dest="as_json", help="print every row, as JSON")
        parser.add_argument("--decimal-mark", choices=list(MARK_NAMES.values()), help="for amounts such as 1,500")
        parser.add_argument(
            "--set",
            action="append",
            default=[],
            dest="values",
            metavar="COLUMN=VALUE",
            help="a column that the file leaves out, such as currency=ZMW",
        )
        parser.add_argument("--label", help="for a file with no references: one label pays each person once")
        parser.add_argument("--skip-bad-rows", action="store_true", help="store the others")
        parser.add_argument("--user", help="the operator who brings it, and so cannot approve it")

    def handle(self, *args: Any, file: Path, dry_run: bool, as_json: bool, **options: Any) -> None:
        mark = next((mark for mark, name in MARK_NAMES.items() if name == options["decimal_mark"]), "")
        user = options["user"] and people_who_may("operate").filter(username=options["user"]).first()
        if options["user"] and not user:
            raise CommandError(f"--user: No operator is named {options['user']}.")
        try:
            given = _given(options["values"], options["label"])
            with file.open("rb") as opened:
                data = opened.read(MAX_UPLOAD_BYTES + 1)
            contents = read_payout_file(data, mark, given=given, needs_routes=not dry_run)
        except (OSError, TableError) as error:
            cause = f"Cannot read {file}: {error.strerror}." if isinstance(error, OSError) else f"{file.name}: {error}"
            if isinstance(error, NeedsMappingError):
                cause += f" {IF_LEFT_OUT}"
            if as_json:
                self._print({"payouts": [], "errors": [{"row": None, "reference": "", "message": cause}]})
            raise CommandError(printable(cause)) from None

        bad = sum(bool(each.cause) for each in contents.entries)
        is_stopped = bad and (dry_run or not options["skip_bad_rows"])
        given = given if contents.label else given.with_own_references()
        batch = None if dry_run or is_stopped else _hold(file.name, data, mark, given, user or None, contents)
        if as_json:
            self._print(_report(contents) | ({"batch": batch.pk} if batch else {}))
        else:
            self._print_summary(contents, batch)
        if is_stopped:
            advice = "" if dry_run else " Nothing was stored. Correct them, or give --skip-bad-rows."
            raise CommandError(f"{file.name}: Bad rows: {bad:,} of {len(contents.entries):,}.{advice}")

    def _print(self, report: dict[str, Any]) -> None:
        self.stdout.write(msgspec.json.encode(report).decode())

    def _print_summary(self, contents: BatchContents, batch: Batch | None) -> None:
        new = [each.payout for each in contents.entries if each.payout and each.status == BatchRowStatus.NEW]
        summed = total({"count": 1, "currency": each.currency, "value": each.amount} for each in new)
        known = sum(each.status == BatchRowStatus.KNOWN for each in contents.entries)
        noted = sorted(
            (each for each in contents.entries if each.cause or each.warning), key=lambda each: not each.cause
        )
        said = [
            f"New payouts: {summed.count:,}. Already known: {known:,}.",
            *(money_words(amount, currency) for currency, amount in summed.amounts.items()),
            *_left_out(contents),
            *contents.remarks,
            *(f"Row {each.number}: {each.problem or f'Warning: {each.warning}'}" for each in noted[:ROWS_SHOWN]),
        ]
        if len(noted) > ROWS_SHOWN:
            said.append(f"and {len(noted) - ROWS_SHOWN:,} more, which --json prints")
        if batch:
            said.append(f"{batch}: {batch.get_state_display().lower()}, at {batch.get_absolute_url()}")
        self.stdout.write("\n".join(map(printable, said)))


def _given(settings: list[str], label: str | None) -> Given:
    values, context = dict[str, str](), load_registry().context
    for setting in settings:
        name, _, text = setting.partition("=")
        try:
            field = field_to_give(name.strip(), context)
            if values.setdefault(field, value := given_value(field, text)) != value:
                raise ValueError(f"The {field} is given twice.")
        except ValueError as error:
            raise TableError(f"--set {setting}: {error}") from None
    try:
        return Given(values, "" if label is None else clean_label(label))
    except ValueError as error:
        raise TableError(f"--label: {error}") from None


def _hold(name: str, data: bytes, mark: str, given: Given, user: User | None, contents: BatchContents) -> Batch | None:
    """A file whose storing was cut short goes on where it stopped."""
    same = Batch.objects.filter(sha256=hashlib.sha256(data).hexdigest(), label_key=given.label_key, given=given.values)
    batch = same.filter(state=BatchState.STORING).first()
    if not batch and any(each.status == BatchRowStatus.NEW for each in contents.entries):
        batch = actions.receive(name, data, decimal_mark=mark, given=given, user=user)
        jobs.read_now(batch, contents)
        batch.refresh_from_db()
        try:
            actions.submit(batch, user)
        except NotAllowedError as error:
            actions.delete_unsubmitted(batch.pk)
            raise CommandError(batch.problem or str(error)) from None
    while batch and batch.state == BatchState.STORING:
        jobs.UNFINISHED.advance(batch, wait_seconds=WAIT_SECONDS)
    return batch


def _left_out(contents: BatchContents) -> list[str]:
    """So that the file can be agreed to its total."""
    rows = [each for each in contents.entries if each.status != BatchRowStatus.NEW]
    amounts = total({"count": 1, "currency": each.currency, "value": each.amount} for each in rows).amounts
    return [f"Left out: {money_words(amount, currency)}" for currency, amount in amounts.items()]


def _report(contents: BatchContents) -> dict[str, Any]:
    entries = contents.entries
    return {
        "payouts": [_as_ordered(each.payout) for each in entries if each.payout],
        "errors": [
            {"row": each.number, "reference": each.reference, "message": each.problem}
            | ({"amount": each.amount, "currency": each.currency} if each.currency else {})
            for each in entries
            if each.cause
        ],
        "warnings": [
            {"row": each.number, "reference": each.reference, "message": each.warning}
            for each in entries
            if each.warning
        ],
        "known": [each.reference for each in entries if each.status == BatchRowStatus.KNOWN],
        "remarks": contents.remarks,
    }


def _as_ordered(payout: Payout) -> dict[str, Any]:
    order = {name: getattr(payout, name) for name in PayoutIn.model_fields}
    recipient = {name: value for name, value in msgspec.structs.asdict(payout.recipient).items() if value}
    order |= {"partner": payout.pinned_partner, "recipient": recipient}
    return {name: value for name, value in order.items() if value}
