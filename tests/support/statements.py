"""Plain statements, imported in the test's own process."""

import re
from datetime import timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from django.db.models import Count, Sum

from partners.models import Partner
from payouts.base import clock
from payouts.imports.periods import StatedPeriod
from payouts.jobs.worklist import HIT_A_BUG
from payouts.models import Discrepancy, LineSum, StatementLine
from payouts.policy.states import UNBOOKED
from payouts.reconcile import effects, jobs, uploads
from tests.support.desk import observation

COLUMNS = ("reference", "amount", "currency", "date", "status", "fee", "partner_reference")
MONEY_IN = {"way": "CRDT", "code": "RCDT/DMCT"}
PAID = {"verdict": "paid"}


def days_ago(days):
    return (clock.now() - timedelta(days=days)).replace(hour=12, minute=0, second=0, microsecond=0)


def sent(desk, reply=PAID, numbers=(1,), *, ago=10, **changes):
    """Watched payouts of some days ago. Returns their ids."""
    return desk.watch(reply, numbers, at=days_ago(ago), **changes)


def row(number=1, *, ago=10, **changes):
    """The line for one that was `sent`."""
    observed = observation(number=number)
    payout, date = observed["payout"], days_ago(ago).date()
    line = {"reference": observed["transfer"], "amount": payout["amount"], "currency": payout["currency"], "date": date}
    return line | {"status": "paid"} | changes


def plain(*rows):
    lines = [COLUMNS, *([str(each.get(name, "")) for name in COLUMNS] for each in rows)]
    return "".join(f"{','.join(line)}\n" for line in lines).encode()


def import_file(data, partner="main", name="statement.csv", **period):
    received = uploads.receive(Partner.objects.get(slug=partner), name, [data], StatedPeriod(**period), actor="finance")
    return worked_on(received.statement)


def import_rows(*rows, **more):
    return import_file(plain(*rows), **more)


def worked_on(statement):
    jobs.process_statements()
    statement.refresh_from_db()
    assert statement.problem != HIT_A_BUG
    return statement


def confirm(statement):
    """Once its preview is made."""
    uploads.confirm(worked_on(statement), actor="finance", seen=statement.preview["at"])
    return worked_on(statement)


def withdraw(statement):
    uploads.withdraw(statement, actor="finance", reason="A mistake.")
    jobs.process_statements()
    statement.refresh_from_db()
    assert statement.state == "withdrawn"


def found(statement):
    """Lines, matches and discrepancies."""
    result = effects.public_result(statement)
    return result["lines"], result["matched"], result["discrepancies"]


def camt(*entries, kind="053", ago=10, balances=None):
    """A camt.053 covers its day. A camt.054 covers nothing."""
    day = days_ago(ago).date()
    if kind == "053" and not balances:
        amounts = (re.search(r">([0-9.]+)</Amt><CdtDbtInd>(.)", each).groups() for each in entries)
        balances = 9000, 9000 + sum(Decimal(amount) * (1 if way == "C" else -1) for amount, way in amounts)
    outer, inner = {"053": ("BkToCstmrStmt", "Stmt"), "054": ("BkToCstmrDbtCdtNtfctn", "Ntfctn")}[kind]
    period = f"<FrToDt><FrDtTm>{day}T00:00:00Z</FrDtTm><ToDtTm>{day}T23:59:59Z</ToDtTm></FrToDt>" * (kind == "053")
    listed = "".join(entries).replace("@day", str(day))
    stated = "".join(
        f"<Bal><Tp><CdOrPrtry><Cd>{code}</Cd></CdOrPrtry></Tp><Amt Ccy='ZMW'>{amount}</Amt>"
        f"<CdtDbtInd>CRDT</CdtDbtInd><Dt><Dt>{day}</Dt></Dt></Bal>"
        for code, amount in zip(("OPBD", "CLBD"), balances or (), strict=False)
    )
    return (
        f"<Document xmlns='urn:iso:std:iso:20022:tech:xsd:camt.{kind}.001.04'><{outer}><{inner}><Id>1</Id>{period}"
        f"<Acct><Id><IBAN>ZM001</IBAN></Id><Ccy>ZMW</Ccy></Acct>{stated}{listed}"
        f"</{inner}></{outer}></Document>"
    ).encode()


def entry(amount, *details, way="DBIT", code="ICDT/DMCT", bank="", batch=0):
    family, subfamily = code.split("/")
    return (
        f"<Ntry><Amt Ccy='ZMW'>{amount}</Amt><CdtDbtInd>{way}</CdtDbtInd><Sts>BOOK</Sts>"
        + "<BookgDt><Dt>@day</Dt></BookgDt>"
        + f"<AcctSvcrRef>{bank}</AcctSvcrRef>" * bool(bank)
        + f"<BkTxCd><Domn><Cd>PMNT</Cd><Fmly><Cd>{family}</Cd><SubFmlyCd>{subfamily}</SubFmlyCd></Fmly></Domn></BkTxCd>"
        + f"<NtryDtls>{f'<Btch><NbOfTxs>{batch}</NbOfTxs></Btch>' * bool(batch)}{''.join(details)}</NtryDtls></Ntry>"
    )


def detail(number, amount="250.50", *, reference=None, more=""):
    reference = reference or row(number)["reference"].replace("-", "")
    return f"<TxDtls><Refs><EndToEndId>{reference}</EndToEndId></Refs><Amt Ccy='ZMW'>{amount}</Amt>{more}</TxDtls>"


def mpesa(*rows, ago=10):
    """Each row is a receipt, seconds after the payouts were `sent`, an amount and a number, and may have more."""
    lines = [
        "Receipt No.,Completion Time,Initiation Time,Details,Transaction Status,Paid In,Withdrawn,Balance,"
        "Balance Confirmed,Reason Type,Other Party Info,Linked Transaction ID,A/C No."
    ]
    for receipt, seconds, amount, phone, *more in rows:
        what, linked = (*more, "")[:2] if more else ("Business Payment to Customer via API", "")
        at = f"{(days_ago(ago) + timedelta(seconds=seconds)).astimezone(ZoneInfo('Africa/Nairobi')):%d-%m-%Y %H:%M:%S}"
        money = f",{amount}" if amount.startswith("-") else f"{amount},"
        lines.append(f"{receipt},{at},{at},{what},Completed,{money},,true,{what},{phone} - Amani Mfano,{linked},")
    return "\n".join(lines).encode()


def pawapay(*rows, ago=10):
    """Each row is a type, a payout's number and a signed amount, and may say how many days ago it was."""
    lines = ["Creation Date,MSISDN,Transaction ID,Amount,Currency,Country,MNO,Type"]
    for kind, number, amount, *when in rows:
        at = f"{days_ago(when[0] if when else ago):%Y-%m-%dT%H:%M:%SZ}"
        lines.append(f"{at},26076{number:07},{row(number)['reference']},{amount},ZMW,ZMB,MTN_MOMO_ZMB,{kind}")
    return "\n".join(lines).encode()


def open_discrepancies():
    return sorted(Discrepancy.objects.filter(closed_at=None).values_list("kind", flat=True))


def moved():
    """By how much all statements move the balance, once their sums are seen to be those of their lines."""
    keys, counting = ("statement", "day", "currency", "kind", "status"), {"statement__counts": True}
    lines = (
        StatementLine.objects.filter(**counting).values_list(*keys).annotate(Count("number"), Sum("amount"), Sum("fee"))
    )
    sums = LineSum.objects.filter(**counting).values_list(*keys).annotate(Sum("count"), Sum("amount"), Sum("fee"))
    assert sorted(lines) == sorted(each for each in sums if any(each[-3:]))
    counted = [each for each in lines if each[3] not in UNBOOKED and each[4] != "itemised"]
    return str(sum((amount - fee for *_, amount, fee in counted), Decimal()).quantize(Decimal("0.01")))


def paid_to(account):
    return f"<RltdPties><CdtrAcct><Id><Othr><Id>{account}</Id></Othr></Id></CdtrAcct></RltdPties>"
