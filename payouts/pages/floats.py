"""The Float screen."""

from decimal import Decimal
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from partners.codes import country_name
from partners.models import Partner
from partners.profiles import profile_of
from payouts.base import clock
from payouts.base.periods import rough_duration
from payouts.dispatch.floats.positions import Position, dry_floats, positions
from payouts.dispatch.floats.wallets import ask_for_all
from payouts.partner_admin import connection
from payouts.partner_admin.connection import StepResult, StepStatus
from payouts.ui.access import needs


class WalletStatus(NamedTuple):
    word: str
    badge: str = ""

    @property
    def needs_a_person(self) -> bool:
        return self.badge in ("failed", "unsure")


def _status_of(position: Position) -> WalletStatus:
    if position.is_held:
        return WalletStatus("Held", "failed")
    if not position.can_be_read:
        return WalletStatus("No balance")
    if not position.is_known:
        has_answer = position.balance and position.balance.answer_at
        return WalletStatus("Not known", "unsure") if has_answer else WalletStatus("Not read yet", "pending")
    if position.shortfall:
        return WalletStatus("Short", "failed")
    if position.is_low():
        return WalletStatus("Running low", "unsure")
    if (position.spare or 0) > 0 or position.owed:
        return WalletStatus("Covered", "paid")
    return WalletStatus("Empty", "unsure")


class WalletRow(NamedTuple):
    position: Position
    status: WalletStatus
    shortfall: Decimal  # of a held wallet, with the payouts that it turned down

    @property
    def partner(self) -> str:
        return self.position.key.partner

    @property
    def countries(self) -> str:
        return ", ".join(map(country_name, self.position.countries))

    @property
    def lasts(self) -> str:
        lasts = self.position.lasts
        return "" if lasts is None or self.shortfall else rough_duration(lasts).capitalize()

    @property
    def is_asking(self) -> bool:
        balance = self.position.balance
        return bool(balance and self.position.can_be_read and (balance.answer_by or balance.due_at <= clock.now()))

    @property
    def read_failure(self) -> StepResult | None:
        """Why the last request gave no balance."""
        result = connection.balance_result(self.position.balance)
        return result if result.status in (StepStatus.FAILED, StepStatus.SKIPPED) else None


class PartnerWallets(NamedTuple):
    partner: Partner
    can_call: bool
    rows: list[WalletRow]


@needs("view_account")
def overview(request: HttpRequest) -> HttpResponse:
    partners = list(Partner.objects.all())
    profiles = {partner.slug: profile_of(partner) for partner in partners}
    floats = dry_floats()
    dry = {each.key: each.shortfall for each in floats if each.shortfall}
    rows = [WalletRow(each, _status_of(each), dry.get(each.key, each.shortfall)) for each in positions(profiles)]
    sections = [
        PartnerWallets(each, profiles[each.slug].settings.can_check, [row for row in rows if row.partner == each.slug])
        for each in partners
    ]
    sections.sort(key=lambda each: (not any(row.status.needs_a_person for row in each.rows), not each.can_call))
    context = {"sections": sections, "floats": floats, "is_asking": any(row.is_asking for row in rows)}
    return render(request, "pages/float.html", context)


@needs("view_account")
@require_POST
def refresh(request: HttpRequest, slug: str) -> HttpResponse:
    partner = get_object_or_404(Partner, slug=slug)
    ask_for_all({slug: profile_of(partner)})
    return redirect("float")
