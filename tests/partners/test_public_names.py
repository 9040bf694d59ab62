"""What other people's adapters and twins import, and what released migrations do. None of it may be renamed."""

from importlib import import_module

import pytest

from partners.adapters import registry
from partners.adapters.base import CallingAdapter
from partners.contract import AdapterContract
from partners.sandbox.vendor import Vendor

IMPORTS = {
    "partners.adapters.base": """
        Adapter CallingAdapter Callback Corridor Credentials Demands Destination Instruction OptionsError Setting Wallet
        UUID_PATTERN amount_as_number basic_authorisation minor_units plain_amount plain_words whole""",
    "partners.errors": "ErrorCode PartnerError",
    "partners.http": "Request",
    "partners.readings": "CallKind Reading Verdict",
    "partners.rules": "Response Rule RuleTable Shape by_value",
    "partners.settings": "PartnerSettings",
    "partners.terms": "DAY_SECONDS Terms",
    "partners.sandbox.behaviour": "Fault",
    "partners.sandbox.books": "Books Entry Status",
    "partners.sandbox.statements": "Layout",
    "partners.sandbox.vendor": "Answer Handler Sample Vendor json_reply",
    "partners.contract": "AdapterContract",
    "partners.models": "adapter_choices known_zone no_fraction",
    "payouts.models.fields": "AmountField",
}
ATTRIBUTES = {
    CallingAdapter: """
        name label credentials options chosen defaults methods tables headers send check token_request
        token_is_exclusive is_signed is_forged trusts_address recipient_request read_recipient demands wire_reference
        balance_request read_balance""",
    Vendor: "name credentials options rules sample layout routes is_authorised read_transfer answer describe",
    AdapterContract: "adapter twin credentials",
}


@pytest.mark.parametrize("module", IMPORTS)
def test_a_promised_name_can_be_imported(module):
    assert not set(IMPORTS[module].split()) - set(vars(import_module(module)))


@pytest.mark.parametrize("base", ATTRIBUTES)
def test_a_subclass_finds_what_it_overrides(base):
    assert not set(ATTRIBUTES[base].split()) - {*dir(base), *base.__annotations__}


def test_the_entry_point_keeps_its_name():
    assert registry.ENTRY_POINTS == "payoutdesk.adapters"
