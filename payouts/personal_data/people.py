"""One person, as far as we know them: an account, its payouts, and the names that those have."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from uuid import UUID

from payouts.audit.pseudonyms import pseudonym_of
from payouts.base.accounts import MASK_PATTERN, MAX_ACCOUNT_CHARACTERS, AccountMatch, compare_accounts, split_account
from payouts.base.networks import network_key
from payouts.models import LegalHold
from payouts.personal_data.redaction import Redactor, name_pattern, number_pattern
from payouts.policy.facts import NotAllowedError
from payouts.store import db
from payouts.store.accounts import payouts_to
from payouts.store.search_terms import name_terms

MIN_ACCOUNT_CHARACTERS = 4

_NAMED = """
    SELECT p.id, who ->> 'name', who ->> 'account', is_recipient FROM payouts_payout AS p, LATERAL (
        VALUES (p.recipient, true), (p.sender, false)
        UNION ALL SELECT jsonb_build_object('account', account), false FROM payouts_transfer WHERE payout_id = p.id
        UNION ALL SELECT jsonb_build_object('account', right_account), false FROM payouts_recall WHERE payout_id = p.id
        UNION ALL SELECT unnest(ARRAY[old_recipient, new_recipient]), true FROM payouts_decision WHERE payout_id = p.id
    ) AS named(who, is_recipient) WHERE p.id = ANY($1::uuid[])
"""
# Each one's recipient when it had that account, which a correction may have changed since.
_RECIPIENTS = """
    SELECT DISTINCT ON (p.id) p.id, who ->> 'name', who ->> 'country', who ->> 'method', who ->> 'provider'
    FROM unnest($1::uuid[], $2::text[]) AS found(id, account) JOIN payouts_payout AS p USING (id), LATERAL (
        SELECT p.recipient, 0
        UNION ALL SELECT old_recipient, 1 FROM payouts_decision WHERE payout_id = p.id AND old_recipient IS NOT NULL
    ) AS named(who, place) ORDER BY p.id, who ->> 'account' IS DISTINCT FROM found.account, place
"""


class DataSubject:
    def __init__(self, account: str, name: str = "") -> None:
        """Raises `NotAllowedError` unless the number, with the name if several people have it, names one account."""
        self.account = account = account.strip()
        self.name = " ".join(name.split())
        is_whole = len(split_account(account).whole) >= MIN_ACCOUNT_CHARACTERS and not re.search(MASK_PATTERN, account)
        is_a_name = not re.search("[0-9@]", account)
        if is_a_name or not (is_whole and account.isprintable() and len(account) <= MAX_ACCOUNT_CHARACTERS):
            raise NotAllowedError("Give one whole mobile number or account number, such as +260761234567.")
        found = payouts_to(account)
        self.spellings = {account, *(spelling for spelling, _ in found.values())}
        international = {split_account(each).country_code for each in self.spellings if each.startswith("+")}
        if len(international) > 1:
            codes = " and ".join(f"+{code}" for code in sorted(international))
            raise NotAllowedError(f"People under {codes} have this number. Give it with its country code.")
        self.pseudonym = pseudonym_of(account)
        self.payout_ids = _payouts_of_one_person(found, self.name)
        self.shares_number = len(self.payout_ids) < len(found)

    @cached_property
    def names(self) -> list[str]:
        named = db.execute(_NAMED, [self.payout_ids])
        return sorted({name for _, name, account, is_recipient in named if is_recipient and name and self._is(account)})

    @cached_property
    def number_pattern(self) -> str:
        """For records that belong to no payout. It is empty where the number may as well be someone else's."""
        return "" if self.shares_number else number_pattern(self.spellings)

    @cached_property
    def redactor(self) -> Redactor:
        """For text that may be about anyone."""
        return Redactor(self.number_pattern, name_pattern(self.names))

    @cached_property
    def others_redactor(self) -> Redactor:
        """For whoever else these payouts were addressed to, before or after a correction."""
        others = [each for each in db.execute(_NAMED, [self.payout_ids]) if each[2] and not self._is(each[2])]
        names = {name for _, name, _, is_recipient in others if is_recipient and name} - set(self.names)
        accounts = {account for _, _, account, _ in others}
        return Redactor(number_pattern(accounts, shortest=MIN_ACCOUNT_CHARACTERS), name_pattern(names))

    def legal_holds(self) -> list[LegalHold]:
        return [hold for hold in LegalHold.objects.order_by("pk") if self._is(hold.account)]

    def _is(self, account: str | None) -> bool:
        return any(compare_accounts(account or "", each) >= AccountMatch.EQUIVALENT for each in self.spellings)


def unnamed(text: str, account: str) -> str:
    """For text that is about whoever has this account, and is to outlast their data."""
    found = payouts_to(account)
    spellings = {account, *(spelling for spelling, _ in found.values())}
    names = {name for _, name, _, is_recipient in db.execute(_NAMED, [list(found)]) if is_recipient and name}
    return Redactor(number_pattern(spellings, shortest=1), name_pattern(names, by_word=True))(text)


def _payouts_of_one_person(found: dict[UUID, tuple[str, str]], name: str) -> list[UUID]:
    """Each bank numbers its own accounts. A mobile number is one person's on any network of its country."""
    payouts, names = defaultdict(list), defaultdict(set)
    recipients = db.execute(_RECIPIENTS, [list(found), [spelling for spelling, _ in found.values()]])
    for id_, paid_as, country, method, provider in recipients:
        issuer = country, method, "" if method == "mobile_money" else network_key(provider or "")
        payouts[issuer].append(id_)
        names[issuer].add(frozenset(name_terms(paid_as or "")))
    issuers = list(payouts)
    if name:
        issuers = [each for each in issuers if frozenset(name_terms(name)) in names[each]]
        if not issuers:
            raise NotAllowedError("No payout to this number has that name. Give it as one of their payouts has it.")
    elif names and not set.intersection(*names.values()):
        raise NotAllowedError(
            "People at different banks, or in different countries, have this number. Give the name too."
        )
    return sorted(id_ for issuer in issuers for id_ in payouts[issuer])


def redactors_of(payout_ids: Sequence[UUID]) -> dict[UUID | None, Redactor]:
    """For each payout's own records: everyone that it names."""
    names, accounts = defaultdict(set), defaultdict(set)
    for id_, name, account, _ in db.execute(_NAMED, [list(payout_ids)]):
        names[id_].add(name or "")
        accounts[id_].add(account or "")
    return {
        id_: Redactor(
            number_pattern(accounts[id_], shortest=MIN_ACCOUNT_CHARACTERS), name_pattern(names[id_], by_word=True)
        )
        for id_ in names
    }
