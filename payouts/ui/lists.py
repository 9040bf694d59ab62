"""What every list is made of: the filters, order and ticks in its URL, its pages, and its export.

A page starts from a row and not from a count, so that a deep one costs no more than the first.
`templates/components/list` draws all this.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

import django_filters
from django import forms
from django.core.exceptions import BadRequest, ValidationError
from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest, QueryDict, StreamingHttpResponse

from payouts.base.calendar import end_of, start_of
from payouts.base.ids import first_id
from payouts.base.periods import day_in_words
from payouts.tables.writing import csv_response

PAGE_SIZE = 50
EXPORT_PAGE_SIZE = 5000
NONE = "null"  # in a URL, for a value that is missing

M = TypeVar("M", bound=Model)

Order = Sequence[str]  # its last field must be unique among the rows, and none may be null
Row = dict[str, Any]


@dataclass(frozen=True)
class Page(Generic[M]):
    rows: list[M]
    before: object  # the cursor of the page before, if there is one
    after: object


class Selection(Generic[M]):
    """The rows that a list's URL asks for. A filter that is not valid selects nothing.

    `orders` has what `?sort=` may name, the usual one first. `defaults` has the filters that hold unless the URL gives
    another value. `ticked` has ids that were posted, and takes the place of those in `?only=`. A filter set may name
    the filters to keep `in_view`, and its others are then folded away. It is given the `request`, if there is one.
    """

    def __init__(
        self,
        rows: QuerySet[M],
        filter_set: type[django_filters.FilterSet],
        query: QueryDict,
        *,
        title: str,
        path: str,
        orders: Mapping[str, Order],
        request: HttpRequest | None = None,
        defaults: Mapping[str, str] | None = None,
        ticked: Sequence[str] = (),
        ticked_title: str = "Those ticked",
    ) -> None:
        given = query.copy()
        for name, value in (defaults or {}).items():
            given[name] = query.get(name) or value
        filters = filter_set(given, rows, request=request)
        self.form: forms.Form = filters.form
        in_view = getattr(filter_set, "in_view", self.form.fields)
        self.folded = [field for field in self.form.visible_fields() if field.name not in in_view]
        self.is_valid: bool = filters.is_valid()
        self.query = {name: str(query[name]) for name in self.form.fields if query.get(name)}
        self.url = f"{path}?{urlencode(self.query)}"
        self.rows: QuerySet[M] = filters.qs if self.is_valid else rows.none()
        if ticked := ticked or query.getlist("only"):
            self.rows = self.rows.filter(pk__in=ids_in(rows.model, ticked))
        sort = query.get("sort", "")
        self.orders, self.sort = orders, sort if sort in orders else next(iter(orders))
        self.order = orders[self.sort]
        self._named = len(query.getlist("only"))
        self._title, self._given = ticked_title if ticked else title, given

    def __str__(self) -> str:
        return ", ".join([self._title, *map(self._in_words, self.query)])

    @property
    def chips(self) -> list[tuple[str, str]]:
        """The filters in force: each in words, and the query without it, from the first page."""
        words = {name: self._in_words(name) for name in self.query}
        if self._named:
            words["only"] = f"Only the {self._named:,} ticked"
        asked = {name: self._given.getlist(name) for name in (*words, "view", "sort")}
        return [
            (text, urlencode({other: value for other, value in asked.items() if other != name}, doseq=True))
            for name, text in words.items()
        ]

    def page(self, shown: QuerySet[M] | None = None, **sorted_by: Any) -> Page[M]:
        """With `shown`, only ids are sorted, which an index alone can do, and the page's rows are then read from it.

        `sorted_by` has any expression that an order names.
        """
        rows = self.rows.annotate(**sorted_by)
        if shown is None:
            return page_of(rows, self._given, self.order)
        page = page_of(rows.only("pk"), self._given, self.order)
        found = shown.in_bulk([row.pk for row in page.rows])
        return replace(page, rows=[found[row.pk] for row in page.rows if row.pk in found])

    def _in_words(self, name: str) -> str:
        field, value, chosen = self.form.fields[name], self.query[name], self.form.cleaned_data.get(name)
        if isinstance(chosen, date):
            return f"{field.label}: {day_in_words(chosen)}"
        if not isinstance(chosen, str | Decimal | None):  # such as a partner, which names itself
            return f"{field.label}: {chosen}"
        options = () if isinstance(field, forms.ModelChoiceField) else getattr(field, "choices", ())
        labels = {str(key): text for key, text in options}
        return f"{field.label}: {'None' if value == NONE else labels.get(value, value)}"


class CreatedBetween(django_filters.FilterSet):  # type: ignore[misc]
    """The methods of two `day_filter`s, for rows whose ids sort by time, so that the primary key serves them."""

    def from_day(self, rows: QuerySet[M], name: str, day: date) -> QuerySet[M]:
        return rows.filter(id__gte=first_id(start_of(day)))

    def to_day(self, rows: QuerySet[M], name: str, day: date) -> QuerySet[M]:
        return rows.filter(id__lt=first_id(end_of(day)))


def day_filter(label: str, **how: str) -> Any:
    return django_filters.DateFilter(label=label, widget=forms.DateInput({"type": "date"}), **how)


def choice_filter(label: str, options: Any, **more: Any) -> Any:
    return django_filters.ChoiceFilter(choices=options, label=label, empty_label="Any", **more)


def model_filter(label: str, model: type[Model], **more: Any) -> Any:
    return django_filters.ModelChoiceFilter(
        queryset=model._default_manager.all(), label=label, empty_label="Any", **more
    )


def ids_in(model: type[Model], texts: Iterable[str]) -> list[Any]:
    """Only our own pages write them, so one that cannot be an id makes the request a bad one."""
    is_uuid = model._meta.pk.get_internal_type() == "UUIDField"
    field = forms.UUIDField() if is_uuid else forms.IntegerField(min_value=1, max_value=2**63 - 1)
    try:
        return [field.clean(text) for text in texts]
    except ValidationError:
        raise BadRequest from None


def page_of(rows: QuerySet[M], query: QueryDict, order: Order) -> Page[M]:
    is_backwards, key = "before" in query, order[-1].lstrip("-")
    order = [name[1:] if name[0] == "-" else f"-{name}" for name in order] if is_backwards else order
    start = _start(rows, order, query.get("before" if is_backwards else "after", ""))
    found = list(rows.filter(_beyond(start, order)).order_by(*order)[: PAGE_SIZE + 1])
    near = getattr(found[0], key) if found and start else None
    far = getattr(found[PAGE_SIZE - 1], key) if len(found) > PAGE_SIZE else None
    return Page(found[:PAGE_SIZE][::-1], far, near) if is_backwards else Page(found[:PAGE_SIZE], near, far)


def every_row(rows: QuerySet[Any], order: Order, *fields: str) -> Iterator[Row]:
    """With no transaction held open in between, however slowly they are taken."""
    ordered = rows.order_by(*order).values(*{*fields, *(name.lstrip("-") for name in order)})
    last: Row = {}
    while found := list(ordered.filter(_beyond(last, order))[:EXPORT_PAGE_SIZE]):
        yield from found
        last = found[-1]


def csv_export(name: str, columns: Mapping[str, str], rows: Iterable[Row]) -> StreamingHttpResponse:
    """`columns` has each heading by its key in a row."""
    return csv_response(name, list(columns.values()), ([row[key] for key in columns] for row in rows))


def _start(rows: QuerySet[Any], order: Order, cursor: str) -> Row:
    """The row that a page starts from may since have left the list."""
    *others, key = [name.lstrip("-") for name in order]
    try:
        start = {key: rows.model._meta.get_field(key).to_python(cursor)}
    except ValidationError:
        return {}
    stored = rows.model.objects.annotate(**rows.query.annotations)
    return (stored.filter(**start).values(key, *others).first() or {}) if others else start


def _beyond(start: Row, order: Order) -> Q:
    if not start:
        return Q()
    name, *rest = order
    field, past = name.lstrip("-"), "lt" if name[0] == "-" else "gt"
    beyond = Q(**{f"{field}__{past}": start[field]})
    # The first part alone tells an index where to begin.
    return Q(**{f"{field}__{past}e": start[field]}) & (beyond | _beyond(start, rest)) if rest else beyond
