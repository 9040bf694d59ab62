"""Every adapter passes the contract, and the contract can fail."""

import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from partners.adapters.base import CallingAdapter
from partners.adapters.pawapay import PawaPay
from partners.adapters.registry import ADAPTERS
from partners.contract import AdapterContract
from partners.errors import ErrorCode
from partners.readings import CallKind, Verdict
from partners.rules import Rule
from partners.sandbox.soap_bank import Heron
from partners.sandbox.twins import TWINS, pawapay
from project.devtools.harness import CHECKOUT


class TestContract(AdapterContract):
    @pytest.fixture(autouse=True, params=[name for name, each in ADAPTERS.items() if isinstance(each, CallingAdapter)])
    def _each_adapter(self, request):
        self.adapter, self.twin = ADAPTERS[request.param], TWINS[request.param]
        self.credentials = {"callback_public_key": pawapay.PUBLIC_KEY} if request.param == "pawapay" else {}


class TestSoapContract(AdapterContract):
    adapter, twin = ADAPTERS["http"], Heron


def ruled(kind, rule):
    return PawaPay().with_rules({kind: [rule]})


class Rounding(PawaPay):
    def send(self, instruction, *rest):
        return super().send(replace(instruction, amount=round(instruction.amount, 1)), *rest)


class Leaky(PawaPay):
    def headers(self, credentials, token):
        return super().headers(credentials, token) | {"X-Also": f"Basic {credentials['token'][::-1]}"}


class Trusting(PawaPay):
    def is_signed(self, callback, credentials):
        return "signature" in callback.headers


@pytest.mark.parametrize(
    ("test", "adapter"),
    [
        ("nothing_unrecognised", ruled(CallKind.CHECK, Rule(Verdict.NOT_FOUND, http=[404]))),
        ("nothing_unrecognised", ruled(CallKind.CHECK, Rule(Verdict.FAILED, contains={"status": "_"}))),
        ("a_duplicate", ruled(CallKind.SEND, Rule(Verdict.PAID, when={"status": "DUPLICATE_IGNORED"}))),
        ("a_failed_check", ruled(CallKind.CHECK, Rule(Verdict.FAILED, ErrorCode.AUTH, http=[403]))),
        ("a_send_claims", ruled(CallKind.SEND, Rule(Verdict.REFUSED, when={"status": "UNDER_REVIEW"}))),
        ("amounts_survive", Rounding()),
        ("no_secret", Leaky()),
        ("a_callback", Trusting()),
    ],
)
def test_a_careless_adapter_fails_it(test, adapter):
    contract = AdapterContract()
    contract.adapter, contract.twin = adapter, pawapay.PawaPay
    (name,) = (name for name in dir(contract) if name.startswith(f"test_{test}"))
    with pytest.raises(AssertionError):
        getattr(contract, name)()


def test_another_package_can_add_an_adapter_and_run_the_contract_with_no_database(tmp_path):
    (tmp_path / "acme-1.dist-info").mkdir()
    files = {
        "acme-1.dist-info/METADATA": "Name: acme\nVersion: 1",
        "acme-1.dist-info/entry_points.txt": "[payoutdesk.adapters]\nacme = acme:Acme",
        "acme.py": Path(__file__).with_name("acme.py").read_text(),
        "test_acme.py": """
from acme import Acme, AcmeTwin
from partners.adapters.registry import ADAPTERS
from partners.contract import AdapterContract

class TestAcme(AdapterContract):
    adapter, twin = Acme(), AcmeTwin

def test_it_is_registered():
    assert isinstance(ADAPTERS["acme"], Acme)
""",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    environment = {"PYTHONPATH": str(CHECKOUT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, env=environment, capture_output=True)
    assert b" 12 passed" in run.stdout, run.stdout
