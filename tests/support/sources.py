"""Sources, and fetching from them in the test's own process."""

import io
import zipfile
from datetime import timedelta

from partners.models import Source
from payouts.reconcile.jobs import process_statements
from payouts.sources import fetching, jobs


def add_source(desk, url, slug="main", **settings):
    """It takes the place of the partner's others."""
    desk.uncheckable(slug, source=[{"url": url, **settings}])
    return Source.objects.get(partner=slug)


def fetch(source):
    """Returns the names of the new statements, which it imports. It takes a file at first sight."""
    result = fetching.fetch(source, timedelta())
    process_statements()
    jobs.check_sources()
    if result.error:
        raise result.error
    return [each.name for each in result.statements]


def run_threads():
    """One turn of the job, to the end of all that it starts."""
    jobs.process_sources()
    for thread in list(jobs._threads.values()):
        thread.join()
    jobs.check_sources()


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()
