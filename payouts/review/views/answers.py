from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from partners.models import Partner
from payouts.review import attachments, bulk
from payouts.review.action_input import ActionInput
from payouts.review.answers import read_answers
from payouts.tables.opening import TableError
from payouts.ui.access import needs, user_of


class UploadForm(forms.Form):
    partner = forms.ModelChoiceField(Partner.objects.all(), label="Who answered", empty_label="Choose the partner")
    file = forms.FileField(label="Their answers", help_text="CSV, XLSX or XLS.", validators=[attachments.refuse_large])


@needs("operate")
def upload(request: HttpRequest) -> HttpResponse:
    form = UploadForm(request.POST or None, request.FILES or None, initial=request.GET.dict())
    if form.is_valid():
        partner, file = form.cleaned_data["partner"], form.cleaned_data["file"]
        try:
            rows, headings, remarks = read_answers(file.read(), partner.slug)
        except TableError as error:
            form.add_error("file", str(error))
        else:
            columns = ", ".join(f"“{heading}”" for heading in headings)
            words = f"the answers of {partner} in {file.name}, read from {columns}"
            given = ActionInput(attachment=str(attachments.keep(file).id))
            preview = bulk.start(action=bulk.ANSWERS, given=given, selection=words, rows=rows, user=user_of(request))
            for remark in remarks:
                messages.warning(request, remark)
            return redirect(preview)
    return render(request, "review/answers.html", {"form": form})
