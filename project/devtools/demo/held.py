"""Something to approve: a payout file, and a payout over a ceiling."""

from decimal import Decimal
from random import Random

from django.contrib.auth.models import User

from payouts.batches import actions, jobs
from payouts.intake.orders import order_payouts
from payouts.models import Ceiling
from payouts.tables.writing import csv_pieces
from project.devtools.demo.samples import sample_payout

ROWS = 24
CEILING = Decimal("20000.00")  # of ZMW, and far above the live traffic's amounts
HEADINGS = ["reference", "amount", "currency", "name", "country", "method", "account", "provider"]


def hold_some_payouts() -> None:
    random, operator = Random(1), User.objects.get(username="operator")
    Ceiling.objects.create(currency="ZMW", amount=CEILING)
    order_payouts([sample_payout(random, "pawapay-zm", "invoice-2291") | {"amount": "48500"}])

    orders = [
        sample_payout(random, "pawapay-zm" if number % 3 else "mtn-ug", f"wages-{number + 1:03}")
        for number in range(ROWS)
    ]
    rows = [order | order["recipient"] for order in orders]
    rows[4]["account"] = "2.6076E+11"
    rows[8] = rows[7] | {"reference": rows[8]["reference"]}  # the same person twice
    data = "".join(csv_pieces(HEADINGS, ([row[name] for name in HEADINGS] for row in rows))).encode()
    batch = actions.receive("field-staff-wages.csv", data, user=operator)
    jobs.read(batch)
    actions.submit(batch, operator)
    jobs.start_advancing(batch)
