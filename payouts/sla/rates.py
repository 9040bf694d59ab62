"""Attempts by error code.

An attempt is one finished send. An accepted send that later fails takes that failure's code, in the period of the send.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from partners.errors import ErrorCode, Fault
from partners.models import Partner
from payouts import store

_ATTEMPTS = """
    SELECT c.partner, CASE
        WHEN c.verdict = 'accepted' THEN coalesce(t.failure_code, c.code) ELSE c.code END, count(*)
    FROM payouts_call AS c
    LEFT JOIN payouts_transfer AS t
        ON t.payout_id = c.payout_id AND t.number = c.transfer_number AND t.failure_code IS NOT NULL
    WHERE c.kind = 'send' AND c.began_at >= $1 AND c.began_at < $2 AND c.partner = ANY($3::text[])
    GROUP BY 1, 2
"""


@dataclass(frozen=True)
class Rates:
    partner: Partner
    attempts: int
    errors: dict[ErrorCode, int]

    @property
    def free_of_partner_faults_percent(self) -> float | None:
        faults = sum(count for code, count in self.errors.items() if code.fault is Fault.PARTNER)
        return 100 * (self.attempts - faults) / self.attempts if self.attempts else None


def partner_rates(partners: Sequence[Partner], since: datetime, until: datetime) -> list[Rates]:
    counts = defaultdict[str, Counter[str | None]](Counter)
    for slug, code, count in store.execute(_ATTEMPTS, [since, until, [partner.slug for partner in partners]]):
        counts[slug][code] = count
    return [
        Rates(
            partner,
            counts[partner.slug].total(),
            {code: counts[partner.slug][code] for code in ErrorCode if counts[partner.slug][code]},
        )
        for partner in partners
    ]
