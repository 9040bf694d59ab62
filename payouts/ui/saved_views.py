"""Saving a list's filters and order under a name. A view is only an address, so any list can have them."""

from django import forms
from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import is_valid_path
from django.views.decorators.http import require_POST

from payouts.models import SavedView
from payouts.ui.access import needs, user_of
from payouts.ui.lists import ids_in

MAX_VIEWS = 30  # of one person on one list, which is as many as a menu can show
_OF_THE_MOMENT = ("after", "before", "only", "following")


class SavedViewForm(forms.Form):
    name = forms.CharField(max_length=60)
    path = forms.RegexField(r"^(/[-\w]+)+/\Z", max_length=200)
    query = forms.CharField(max_length=4000, required=False)


@needs("view_payout")
def menu(request: HttpRequest) -> HttpResponse:
    """It is fetched when it is opened, so that no list pays for it."""
    views = SavedView.objects.filter(user=user_of(request), path=request.GET.get("path", ""))
    return render(request, "ui/saved_views.html", {"views": views.order_by("name")})


@needs("view_payout")
@require_POST
def save(request: HttpRequest) -> HttpResponse:
    form = SavedViewForm(request.POST)
    if form.errors.keys() - {"name"} or not is_valid_path(path := form.cleaned_data["path"]):
        raise BadRequest
    query = QueryDict(form.cleaned_data["query"], mutable=True)
    for key in _OF_THE_MOMENT:
        query.pop(key, None)
    name, views = form.cleaned_data.get("name"), SavedView.objects.filter(user=user_of(request), path=path)
    if not name:
        messages.error(request, "Nothing was saved. Give the view a name of up to 60 characters.")
    elif views.exclude(name=name).count() >= MAX_VIEWS:
        messages.error(request, f"Nothing was saved. You have {MAX_VIEWS} views of this list. Remove one first.")
    else:
        _, is_new = views.update_or_create({"query": query.urlencode()}, user=user_of(request), path=path, name=name)
        done = "is saved. Find it under Saved views" if is_new else "now has these filters"
        messages.success(request, f"The view “{name}” {done}.")
    return redirect(f"{path}?{query.urlencode()}")


@needs("view_payout")
@require_POST
def remove(request: HttpRequest) -> HttpResponse:
    """It leads to what the view showed, so that a slip can be undone by saving again."""
    (view_id,) = ids_in(SavedView, [request.POST.get("view", "")])
    if not (view := SavedView.objects.filter(pk=view_id, user=user_of(request)).first()):
        messages.info(request, "That view was removed already.")
        return redirect("home")
    view.delete()
    messages.success(request, f"The view “{view}” is removed. These were its filters.")
    return redirect(view)
