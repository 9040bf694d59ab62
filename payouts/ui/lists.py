"""Pages that start from a row and not from a count, so that a deep one costs no more than the first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import django_filters
from django import forms
from django.core.exceptions import ValidationError
from django.db.models import Model, Q, QuerySet
from django.http import QueryDict

PAGE_SIZE = 50
EXPORT_PAGE_SIZE = 5000

M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class Page(Generic[M]):
    rows: list[M]
    before: object  # the cursor of the page before, if there is one
    after: object


def page_of(rows: QuerySet[M], query: QueryDict, order: Sequence[str]) -> Page[M]:
    """The last field of `order` must be unique among the rows, and none may be null."""
    is_backwards, key = "before" in query, order[-1].lstrip("-")
    order = [name[1:] if name[0] == "-" else f"-{name}" for name in order] if is_backwards else order
    start = _start(rows, order, query.get("before" if is_backwards else "after", ""))
    found = list(rows.filter(_beyond(start, order)).order_by(*order)[: PAGE_SIZE + 1])
    near = getattr(found[0], key) if found and start else None
    far = getattr(found[PAGE_SIZE - 1], key) if len(found) > PAGE_SIZE else None
    return Page(found[:PAGE_SIZE][::-1], far, near) if is_backwards else Page(found[:PAGE_SIZE], near, far)


def every_row(rows: QuerySet[Any], order: Sequence[str], *fields: str) -> Iterator[dict[str, Any]]:
    """With no transaction held open in between, however slowly they are taken."""
    ordered = rows.order_by(*order).values(*{*fields, *(name.lstrip("-") for name in order)})
    last: dict[str, Any] = {}
    while found := list(ordered.filter(_beyond(last, order))[:EXPORT_PAGE_SIZE]):
        yield from found
        last = found[-1]


def _start(rows: QuerySet[Any], order: Sequence[str], cursor: str) -> dict[str, Any]:
    """The row that a page starts from may since have left the list."""
    *others, key = [name.lstrip("-") for name in order]
    try:
        start = {key: rows.model._meta.get_field(key).to_python(cursor)}
    except ValidationError:
        return {}
    stored = rows.model.objects.annotate(**rows.query.annotations)
    return (stored.filter(**start).values(key, *others).first() or {}) if others else start


def _beyond(start: dict[str, Any], order: Sequence[str]) -> Q:
    if not start:
        return Q()
    name, *rest = order
    field, past = name.lstrip("-"), "lt" if name[0] == "-" else "gt"
    beyond = Q(**{f"{field}__{past}": start[field]})
    # The first part alone tells an index where to begin.
    return Q(**{f"{field}__{past}e": start[field]}) & (beyond | _beyond(start, rest)) if rest else beyond


def day_filter(label: str, method: str) -> Any:
    return django_filters.DateFilter(method=method, label=label, widget=forms.DateInput({"type": "date"}))


def choice_filter(label: str, options: Any, **more: Any) -> Any:
    return django_filters.ChoiceFilter(choices=options, label=label, empty_label="Any", **more)
