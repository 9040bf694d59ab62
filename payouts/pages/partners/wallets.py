"""How each wallet is shown: its balance, and a word for its outlook."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from partners.codes import country_name
from partners.models import Partner
from partners.profiles import profile_of
from payouts.base import clock
from payouts.base.periods import rough_duration
from payouts.dispatch.floats.positions import DryFloat, Position, positions
from payouts.partner_admin import connection
from payouts.partner_admin.connection import StepResult, StepStatus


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
    is_checking_top_up: bool  # a person has reported one, and the partner has yet to give the balance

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


def wallet_rows(partners: Sequence[Partner], dry: Sequence[DryFloat]) -> list[WalletRow]:
    shortfalls = {each.key: each.shortfall for each in dry if each.shortfall}
    checking = {each.key for each in dry if each.hold and each.hold.topped_up}
    return [
        WalletRow(each, _status_of(each), shortfalls.get(each.key, each.shortfall), each.key in checking)
        for each in positions({partner.slug: profile_of(partner) for partner in partners})
    ]
