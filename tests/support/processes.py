from contextlib import suppress

import psutil

from project.devtools.harness import http, payout

OPEN = ("queued", "sending", "pending", "unsure")


def processes_of(product):
    """The live processes of an installation: its commands by their environment, and its servers by their folder."""
    home, found = str(product.home), []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("PAYOUTDESK_HOME", "").startswith(home) or process.cwd().startswith(home):
                found.append(process)
    return found


def order(product, numbers, statuses=(201,)):
    results = product.api("POST", "/payouts/bulk", {"payouts": [payout(number) for number in numbers]}).body["results"]
    assert {result["status"] for result in results} == set(statuses)


def paid_accounts(sandbox, *slugs):
    books = [http("GET", f"{sandbox}/pawapay/{slug}/control").body for slug in slugs]
    return sorted(entry["account"] for each in books for entry in each["entries"] if entry["status"] == "paid")


def accounts(count):
    return [f"26076{number:07}" for number in range(count)]
