"""For pages of the admin on which a change may have to wait for a second person."""

from typing import Any, TypeVar

from django.contrib import admin, messages
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from payouts.models import Proposal

M = TypeVar("M", bound=Model)

_WAITING = "waiting_proposal"  # in the request's META, between Django's saving and its answering


def redirect_to_proposal(request: HttpRequest, proposal: Proposal) -> HttpResponse:
    messages.warning(request, "This takes effect once a second person approves it.")
    return redirect(proposal)


class ProposingAdmin(admin.ModelAdmin[M]):
    """Where a subclass tells of a proposal that waits, the user is shown that, and is not told that it was done."""

    def note_proposal(self, request: HttpRequest, proposal: Proposal | None) -> None:
        if proposal and proposal.is_waiting:
            request.META[_WAITING] = proposal

    def waiting_proposal(self, request: HttpRequest) -> Proposal | None:
        return request.META.get(_WAITING)

    def response_change(self, request: HttpRequest, obj: M) -> HttpResponse:
        waiting = self.waiting_proposal(request)
        return redirect_to_proposal(request, waiting) if waiting else super().response_change(request, obj)

    def response_delete(self, request: HttpRequest, obj_display: str, obj_id: int) -> HttpResponse:
        if waiting := self.waiting_proposal(request):
            return redirect_to_proposal(request, waiting)
        return super().response_delete(request, obj_display, obj_id)

    def log_addition(self, request: HttpRequest, obj: M, message: Any) -> Any:
        return None if self.waiting_proposal(request) else super().log_addition(request, obj, message)

    def log_change(self, request: HttpRequest, obj: M, message: Any) -> Any:
        return None if self.waiting_proposal(request) else super().log_change(request, obj, message)

    def log_deletions(self, request: HttpRequest, queryset: QuerySet[M]) -> Any:
        """Django would write this before it is known whether the row goes. The audit log has it when it does."""
