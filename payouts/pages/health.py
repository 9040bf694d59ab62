"""The board of partners by networks."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from payouts.health.board import Board
from payouts.health.reading import current_health
from payouts.ui.access import needs


@needs("view_payout")
def board(request: HttpRequest) -> HttpResponse:
    return render(request, "pages/health.html", {"board": Board(current_health())})
