"""Uploading a partner's answers, and mapping them where their headings are not recognised."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from partners.models import Partner
from payouts.mappings import screen
from payouts.review import bulk
from payouts.review.forms import ActionInput
from payouts.store import files
from payouts.tables.errors import NeedsMappingError, TableError, UnreadableFileError
from payouts.tables.mappings import TableMapping
from payouts.ui.access import needs, user_of
from payouts.ui.forms import UploadField

# Files that wait for a mapping, by id. Only their uploader's session knows of them, and the store drops them in a day.
SESSION_KEY = "unmapped_answers"
MAX_UNMAPPED_FILES = 5


class AnswersUploadForm(forms.Form):
    partner = forms.ModelChoiceField(Partner.objects.all(), label="Who answered", empty_label="Choose the partner")
    file = UploadField(label="Their answers", help_text="CSV, XLSX or XLS.")


@needs("operate")
def upload_answers(request: HttpRequest) -> HttpResponse:
    form = AnswersUploadForm(request.POST or None, request.FILES or None, initial=request.GET.dict())
    if form.is_valid():
        partner, file = form.cleaned_data["partner"], form.cleaned_data["file"]
        data = file.read()
        try:
            return _start_preview(request, partner, file.name, data)
        except NeedsMappingError as error:
            stored = files.keep(file.name, [data])
            waiting = {"id": str(stored.id), "name": stored.name, "partner": partner.slug, "problem": str(error)}
            request.session[SESSION_KEY] = [*request.session.get(SESSION_KEY, []), waiting][-MAX_UNMAPPED_FILES:]
            return redirect("map_answers", stored.id)
        except TableError as error:
            form.add_error("file", str(error))
    return render(request, "review/answers.html", {"form": form})


@needs("operate")
def map_answers(request: HttpRequest, file_id: UUID) -> HttpResponse:
    from payouts.review.answer_mapping import AnswersMappingForm  # it loads polars

    file = next((each for each in request.session.get(SESSION_KEY, []) if each["id"] == str(file_id)), None)
    if not (file and files.size_of(file_id)):
        messages.error(request, "That file is no longer waiting for a mapping. Upload it again.")
        return screen.leave_screen(request, reverse("answers"))
    partner = get_object_or_404(Partner, slug=file["partner"])
    try:
        form = AnswersMappingForm(request, file_id, partner)
        if screen.is_submitted(request, form):
            return _start_preview(request, partner, file["name"], files.content_of(file_id), form.mapping())
    except UnreadableFileError as error:
        return screen.leave_unreadable(request, error, f"{reverse('answers')}?partner={partner.slug}")
    return screen.render_screen(request, form, "review/answers_mapping.html", file=file)


def _start_preview(
    request: HttpRequest, partner: Partner, name: str, data: bytes, mapping: TableMapping[str] | None = None
) -> HttpResponse:
    """The file is kept as evidence only once it has been read. Raises `TableError`."""
    from payouts.review.answers import read_answers  # it loads polars, which most web processes never need

    rows, headings, remarks = read_answers(data, partner.slug, mapping=mapping)
    attachment, columns = files.keep_as_evidence(name, [data]), ", ".join(f"“{heading}”" for heading in headings)
    preview = bulk.start(
        action=bulk.ANSWERS,
        given=ActionInput(attachment=str(attachment.id)),
        selection=f"the answers of {partner} in {attachment.name}, read from {columns}",
        rows=rows,
        user=user_of(request),
        mapping=mapping.settings() if mapping else None,
    )
    for remark in remarks:
        messages.warning(request, remark)
    return redirect(preview)
