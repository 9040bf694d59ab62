"""Payout files."""

import csv
import io

from django.core.files.uploadedfile import SimpleUploadedFile

from payouts import models
from payouts.batches.jobs import advance_batches, read_batches


def line(number=1, prefix="wage", **changes):
    recipient = {"name": "Amani Mfano", "country": "ZM", "method": "mobile_money", "account": f"+26076{number:07}"}
    return {
        "reference": f"{prefix}-{number}",
        "amount": "250.50",
        "currency": "ZMW",
        **recipient,
        "provider": "mtn",
        **changes,
    }


def as_csv(*lines, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for each in lines for name in each)), **dialect)
    writer.writeheader()
    writer.writerows(lines)
    return text.getvalue().encode()


def finish_batches():
    while any(batch.is_busy for batch in models.Batch.objects.all()):
        read_batches()
        advance_batches()


def upload(person, *lines, content=None, name="wages.csv", **fields):
    """Returns the file's address."""
    file = SimpleUploadedFile(name, content or as_csv(*lines))
    address = person.post("/payout-files/new/", {"file": file, **fields}).url
    finish_batches()
    return address


def go_on(person, batch, step, **fields):
    said = person.submit(f"{batch}{step}/", **fields)
    finish_batches()
    return said


def held_file(person, *lines, **more):
    person.post(f"{(batch := upload(person, *lines, **more))}submit/")
    finish_batches()
    return batch


def results(person, batch, *columns):
    return [tuple(row[name] for name in columns) for row in person.table(f"{batch}export.csv")]


def ids():
    return [str(each) for each in models.Payout.objects.order_by("reference").values_list("id", flat=True)]
