import json
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import connection

from partners.models import Partner, Source
from payouts.models import Statement, UploadState
from payouts.reconcile import jobs
from payouts.reconcile.effects import public_result
from payouts.reconcile.ledger.matching import match_ledger
from payouts.reconcile.locks import partner_locked
from payouts.reconcile.reports.trust import waits_in_words
from payouts.sources.fetching import FetchResult, fetch, source_lock
from payouts.sources.jobs import MAX_THREADS, check_sources
from payouts.store.db import session_lock

QUIET_SECONDS = 10  # less than a job allows, since someone is waiting
MAX_QUIET_SECONDS = 3600


class Command(BaseCommand):
    help = "Fetches new files from partners' sources now, and imports them. It fails only where a source does."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("partner", nargs="?", help="its slug; by default, every partner")
        parser.add_argument("--json", action="store_true", dest="as_json")
        parser.add_argument(
            "--wait",
            type=float,
            default=QUIET_SECONDS,
            metavar="SECONDS",
            help="how long a new file must stay the same before it is taken (default: %(default)s)",
        )

    def handle(self, *args: Any, partner: str | None, as_json: bool, wait: float, **options: Any) -> None:
        if not 0 <= wait <= MAX_QUIET_SECONDS:
            raise CommandError(f"--wait: Give 0 to {MAX_QUIET_SECONDS} seconds.")
        if partner and not (partner.isprintable() and Partner.objects.filter(slug=partner).exists()):
            raise CommandError(f"No partner has the slug {partner}.")
        sources = Source.objects.select_related("partner").filter(**({"partner": partner} if partner else {}))
        if not sources:
            self.stderr.write(f"{partner or 'No partner'} has {'no' if partner else 'a'} source yet.", str)
        results, failures = [], []
        with ThreadPoolExecutor(MAX_THREADS) as pool:
            fetches = {pool.submit(_fetch_all, source, timedelta(seconds=wait)): source for source in sources}
            for done in as_completed(fetches):
                source, fetched = fetches[done], done.result()
                _import_statements(source.partner)
                results.append(_public(source, fetched))
                failures += [f"{source.partner_id}, {source}: {fetched.error}"] if fetched.error else []
                if not as_json:
                    self._report(source, fetched)
        check_sources()
        match_ledger()  # the statements may have settled payouts
        if as_json:
            self.stdout.write(json.dumps({"results": results}))
        if failures:
            raise CommandError("\n".join(failures))

    def _report(self, source: Source, fetched: FetchResult) -> None:
        count = len(fetched.statements)
        self.stdout.write(f"{source.partner_id}, {source}: {count:,} new statement{'s' * (count != 1)}")
        for statement in fetched.statements:
            self.stdout.write(f"  {statement.name}: {_outcome(statement)}")
        if fetched.unfinished:
            self.stdout.write(f"  Still being written, and left for the next fetch: {fetched.unfinished:,}")
        if passed := fetched.passed_over:
            self.stdout.write(f"  Passed over: {len(passed):,}, such as {passed[-1].name}. {passed[-1].obstacle}")


def _fetch_all(source: Source, quiet_for: timedelta) -> FetchResult:
    """A file that is new gets a second look, after the wait."""
    statements, has_waited = [], False
    with closing(connection), session_lock(*source_lock(source), wait_seconds=float("inf")):
        while True:
            result = fetch(source, quiet_for)
            statements += result.statements
            if result.unfinished and not has_waited:
                time.sleep(quiet_for.total_seconds())
                has_waited = True
            elif not (result.has_more and Source.objects.filter(pk=source.pk, changed_at=source.changed_at).exists()):
                result.statements = statements
                return result


def _import_statements(partner: Partner) -> None:
    """Those that a killed run left too."""
    with partner_locked(partner.slug, wait_seconds=float("inf")):
        for statement in partner.statements.filter(is_fetched=True, state=UploadState.IMPORTING).order_by("pk"):
            jobs.advance(statement)


def _public(source: Source, fetched: FetchResult) -> dict[str, Any]:
    for statement in fetched.statements:
        statement.refresh_from_db()
    return {
        "partner": source.partner_id,
        "url": source.url,
        "problem": str(fetched.error) if fetched.error else None,
        "statements": list(map(public_result, fetched.statements)),
        "unfinished": fetched.unfinished,
        "passed_over": len(fetched.passed_over),
    }


def _outcome(statement: Statement) -> str:
    if statement.state != UploadState.IMPORTED:
        return f"Not imported. {statement.problem} See {settings.PUBLIC_URL}{statement.get_absolute_url()}"
    result = public_result(statement)
    discrepancies = sum(result["discrepancies"].values())
    counts = f"Lines: {result['lines']:,}. Matched: {result['matched']:,}. Discrepancies: {discrepancies:,}."
    if statement.is_report:
        return " ".join(["Imported as a status report.", counts, *waits_in_words(statement)])
    return f"Imported. {counts}"
