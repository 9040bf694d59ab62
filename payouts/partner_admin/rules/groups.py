"""Unrecognised replies, in groups of those that are alike."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from partners.errors import ErrorCode
from partners.profiles import Profile
from partners.reply_fields import Field, Role, fields_of
from payouts.models import Call
from payouts.partner_admin.rules.rereading import CALL_COLUMNS, is_readable, read, select_calls
from payouts.policy.states import NOT_OVER
from payouts.store import db

MAX_GROUPS = 100
MAX_TELLING_FIELDS = 5
# However many calls there are, only so many are looked at.
GROUPS_PER_PARTNER = 500
REPLIES_COUNTED = 20_000  # each group has an equal share, for its newest payouts
WAITING_NAMED = 50

_NOT_OVER = ", ".join(repr(state.value) for state in NOT_OVER)
_GROUPS = f"""
    WITH RECURSIVE walk AS (
        SELECT slug, 1 AS place, (SELECT min(reply_group) FROM payouts_call WHERE partner = slug) AS key
        FROM partners_partner WHERE slug = coalesce($1, slug)
        UNION ALL
        SELECT slug, place + 1, (SELECT min(reply_group) FROM payouts_call WHERE partner = slug AND reply_group > key)
        FROM walk WHERE key IS NOT NULL AND place < {GROUPS_PER_PARTNER}),
    found AS (
        SELECT slug, key, greatest($2 / count(*) OVER (), 2) AS share FROM walk WHERE key IS NOT NULL)
    SELECT slug, key, replies, replies = share, waiting, coalesce(ids[:{WAITING_NAMED}], '{{}}'), last_at,
        latest, count(*) OVER ()
    FROM found, LATERAL (
        SELECT sum(replies)::int AS replies, count(p.id) AS waiting, max(last_at) AS last_at,
            (array_agg(payout_id ORDER BY last_at DESC))[1] AS latest,
            array_agg(p.id::text ORDER BY p.id DESC) FILTER (WHERE p.id IS NOT NULL) AS ids
        FROM (
            SELECT payout_id, count(*) AS replies, max(began_at) AS last_at FROM (
                SELECT payout_id, began_at FROM payouts_call WHERE partner = slug AND reply_group = key
                ORDER BY payout_id DESC LIMIT share) AS newest
            GROUP BY 1) AS c
        LEFT JOIN LATERAL (
            SELECT id FROM payouts_payout WHERE id = c.payout_id AND state IN ({_NOT_OVER}) LIMIT 1) AS p ON true
    ) AS counted
    ORDER BY waiting DESC, last_at DESC LIMIT {MAX_GROUPS}"""
_SAMPLES = f"""
    SELECT {CALL_COLUMNS}, t.reference
    FROM unnest($1::text[], $2::bigint[], $3::uuid[]) AS g(slug, key, latest), LATERAL (
        (SELECT * FROM payouts_call WHERE payout_id = latest AND reply_group = key ORDER BY began_at DESC LIMIT 1)
        UNION ALL
        (SELECT * FROM payouts_call WHERE partner = slug AND reply_group = key ORDER BY payout_id LIMIT 1)) AS c
    JOIN payouts_transfer AS t ON (t.payout_id, t.number) = (c.payout_id, c.transfer_number)
    ORDER BY c.began_at DESC"""


class Sample(NamedTuple):
    call: Call
    reference: str

    @property
    def telling_fields(self) -> list[Field]:
        fields = [each for each in fields_of(self.call.body) if each.value and each.role is not Role.PARTICULAR]
        return sorted(fields, key=lambda each: each.role is not Role.CODE)[:MAX_TELLING_FIELDS]

    @property
    def is_cut_short(self) -> bool:
        return not is_readable(self.call)

    def is_recognised(self, profile: Profile) -> bool:
        return read(profile, self.call, self.reference).code is not ErrorCode.UNRECOGNISED


class Group(NamedTuple):
    partner: str
    key: int
    replies: int
    has_more: bool  # than were counted
    waiting: int  # payouts that are not over
    newest_waiting: list[str]  # their ids
    last_at: datetime
    latest: UUID  # the payout that had it then
    samples: list[Sample]  # that reply, and one of its oldest payout


class Groups(NamedTuple):
    groups: list[Group]
    left_out: int


def groups_of(partner: str | None) -> Groups:
    """Those with the most payouts waiting come first, and then the latest."""
    rows = db.execute(_GROUPS, [partner, REPLIES_COUNTED])
    groups = {row[1]: Group._make([*row[:-1], []]) for row in rows}
    columns = [[getattr(each, name) for each in groups.values()] for name in ("partner", "key", "latest")]
    for call, (reference,) in select_calls(_SAMPLES, columns):
        groups[call.reply_group].samples.append(Sample(call, reference))
    return Groups(list(groups.values()), rows[0][-1] - len(rows) if rows else 0)


def still_unrecognised(groups: list[Group], profiles: Mapping[str, Profile]) -> list[tuple[Group, Sample]]:
    """Each with a sample that today's rules do not recognise either."""
    found = []
    for group in groups:
        unread = (each for each in group.samples if not each.is_recognised(profiles[group.partner]))
        if sample := next(unread, None):
            found.append((group, sample))
    return found
