"""The company's own files: making them, reading them and uploading them."""

import polars as pl
from django.core.files.uploadedfile import SimpleUploadedFile

from payouts.base.progress import StageReporter
from payouts.imports.jobs import process_imports
from payouts.imports.reading import read_import
from payouts.models import Import

HISTORY = "reference,amount,currency,partner,status,sent_at"
LEDGER = "reference,amount,currency,date,type"


def history(*rows, more=""):
    return "\n".join([HISTORY + more, *rows])


def ledger(*rows, more=""):
    return "\n".join([LEDGER + more, *rows])


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def reader_of(kind, content, partner=None, **mapping):
    """With a saved mapping, if any of its settings are given."""
    data = as_bytes(content)
    if mapping:
        headings = content.partition("\n")[0].split(",")
        columns = {each: each for each in headings}
        mapping = {"name": "Ours", "headings": headings, "columns": columns, "is_saved": True} | mapping
    upload = Import(pk=0, kind=kind, partner_id=partner, mapping=mapping or None)
    return read_import(upload, lambda: [data], len(data), StageReporter())


def rows_of(reader):
    assert list(reader.bad_rows) == []
    return pl.concat(reader.chunks(StageReporter()))


def uploaded(person, kind, content, name="export.csv", **fields):
    """As far as its preview."""
    file = SimpleUploadedFile(name, as_bytes(content))
    address = person.post(f"/reconciliation/imports/new/{kind}/", {"file": file, **fields}).url
    process_imports()
    return Import.objects.get(pk=address.split("/")[-2])
