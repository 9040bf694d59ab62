"""What a view needs to offer the mapping screen, and to show a mapping afterwards. It does not load polars."""

from typing import TYPE_CHECKING, Any, NamedTuple

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django_htmx.http import HttpResponseClientRedirect

from payouts.base.networks import network_name
from payouts.models.fields import label, spelled_out
from payouts.tables.errors import UnreadableFileError
from payouts.tables.mappings import TableMapping
from payouts.ui.access import shown_text

if TYPE_CHECKING:
    from payouts.mappings.forms import MappingForm

_FIELD_TITLES = {"provider": "Network", "payee_id": "ID"}


class OneFileMapping(TableMapping[str], frozen=True):
    """A mapping that is stored with its file, with what else its approver should know."""

    also_read: dict[str, str] = {}  # the field of each heading that is read though nobody chose it
    overruled: tuple[str, ...] = ()  # headings that we recognise, and that are not read as we would read them


class MappedColumn(NamedTuple):
    heading: str
    field: str
    meanings: dict[str, str]  # that a person gave to its words


class MappingSummary(NamedTuple):
    """A `OneFileMapping`, as `mappings/summary.html` and the audit log give it."""

    columns: list[MappedColumn]
    overruled: tuple[str, ...]

    def __str__(self) -> str:
        columns = "; ".join(f"“{each.heading}” as {each.field}" for each in self.columns)
        said = [f"Read with a mapping: {columns}."]
        said += [f"“{word}” means {meaning}." for each in self.columns for word, meaning in each.meanings.items()]
        said += [f"“{heading}” is not read as usual." for heading in self.overruled]
        return " ".join(said)


def summary_of(settings: dict[str, Any] | None) -> MappingSummary | None:
    if settings is None:
        return None
    mapping = OneFileMapping.from_settings(settings)
    fields = {heading: field for field, heading in mapping.columns.items()} | mapping.also_read
    meanings = {
        field: {
            word: network_name(each) if field == "provider" else label(each).lower() for word, each in words.items()
        }
        for field, words in mapping.meanings.items()
    }
    columns = [
        MappedColumn(
            heading,
            _FIELD_TITLES.get(fields[heading]) or spelled_out(fields[heading]),
            meanings.get(fields[heading], {}),
        )
        for heading in mapping.headings
        if heading in fields
    ]
    return MappingSummary(columns, mapping.overruled)


def is_submitted(request: HttpRequest, form: "MappingForm[Any]") -> bool:
    """Whether the button was pressed, with a mapping that reads the sample. Any other request only draws the screen."""
    return request.method == "POST" and not _is_live(request) and not form.problem


def render_screen(request: HttpRequest, form: "MappingForm[Any]", template: str, **context: Any) -> HttpResponse:
    """The template extends `mappings/screen.html`. After a choice, only the preview and the words are drawn again."""
    return render(request, "mappings/live.html" if _is_live(request) else template, {"form": form, **context})


def leave_screen(request: HttpRequest, address: str) -> HttpResponse:
    """Also from a live preview, whose file may have moved on since the screen was opened."""
    return (HttpResponseClientRedirect if _is_live(request) else redirect)(address)


def leave_unreadable(request: HttpRequest, error: UnreadableFileError, address: str) -> HttpResponse:
    messages.error(request, f"No mapping can read this file. {shown_text(request, str(error))}")
    return leave_screen(request, address)


def _is_live(request: HttpRequest) -> bool:
    return "HX-Request" in request.headers
