"""The columns of history and of a ledger, the headings and words that they go by, and their mappings."""

import re

from django.db.models import TextChoices

from partners.errors import ErrorCode
from payouts.models import ImportKind
from payouts.models.fields import labelled, spelled_out
from payouts.tables.mappings import Column, TableMapping
from payouts.tables.words import METHODS, USUAL_STATUSES, meaning

LEFT_OUT = "left_out"
NO_ERROR = "none"


class ChargeSide(TextChoices):
    DEBIT = "debit", "Debits, or negative amounts"
    CREDIT = "credit", "Credits, or positive amounts"
    TYPE = "type", "Only the type says. A minus reverses."


class EntryMeaning(TextChoices):
    CHARGE = "charge", "Charge: we took the customer's money"
    REFUND = "refund", "Refund: we gave it back"
    CHARGE_REVERSAL = "charge_reversal", "Undoes a charge"
    REFUND_REVERSAL = "refund_reversal", "Undoes a refund"
    REVERSAL = "reversal", "Undoes an entry on the other side"
    BY_SIDE = "by_side", "Charge or refund, by its side or sign"
    DEBIT = "debit", "Debit"
    CREDIT = "credit", "Credit"
    NOTHING = LEFT_OUT, "About no payout: leave the row out"


class ImportLayout(TableMapping[str], frozen=True):
    charges_are: ChargeSide | None = None  # in a ledger. By default, as the file shows.
    reference_examples: tuple[str, ...] = ()  # so that a reference can be found among other words

    def description(self) -> str:
        columns = "; ".join(f"{spelled_out(field)}: “{heading}”" for field, heading in self.columns.items())
        notation = [str(each.label) for each in (self.date_order, self.decimal_mark) if each]
        notation += [f"Charges: {self.charges_are.label.lower().rstrip('.')}"] if self.charges_are else []
        notation += [f"References look like {each}" for each in self.reference_examples]
        notation += filter(None, ("Minor units" * self.in_minor_units, self.zone, self.currency))
        return "".join(f"{each}. " for each in (columns, *notation)).strip()


# "Refunded" is not here: in a company's own table, it may follow a failure as well as a return.
HISTORY_STATUSES = {
    **USUAL_STATUSES,
    **meaning("paid", "delivered, disbursed, paid out, paidout, credited, succeed, succeded, successfull"),
    **meaning("paid", "successfully completed, completed successfully, successfully paid"),
    **meaning("failed", "fail, denied, refused, permanently failed, failed permanently"),
    **meaning("returned", "return, reversal, bounced back"),
    **meaning("pending", "inprogress, in process, in flight, inflight, in transit, awaiting confirmation"),
    **meaning("unknown", "unknown, unsure, timeout, time out, timed out, timedout, ambiguous, indeterminate, in doubt"),
}
_BEFORE_A_STATUS = re.compile("^(payout|transfer|transaction|disbursement|status) ")  # as in PAYOUT_COMPLETED
SIDES = {**meaning("debit", "debit, dr, d, db, dbit"), **meaning("credit", "credit, cr, c, crdt")}
_POSTINGS = {
    **meaning("counts", "posted, booked, cleared, reconciled, approved, completed, complete, success, successful"),
    **meaning(LEFT_OUT, "draft, unposted, deleted, failed, rejected"),
}
_LEAVE_OUT = (LEFT_OUT, "Leave the row out")
_CODES = [*labelled(ErrorCode), (NO_ERROR, "No error")]

# The first that is found in an error's words gives its code.
_ERRORS = {
    NO_ERROR: r"^(0+|200|ok|none|nil|no error|success(ful)?)$",
    ErrorCode.RATE_LIMIT: r"rate ?limit|too many requests|throttl|^(http )?429$",
    ErrorCode.RECIPIENT_LIMIT: r"(recipient|payee|receiver|beneficiary|wallet|credit party).* (limit|full|maximum)",
    ErrorCode.INSUFFICIENT_FUNDS: r"(insufficient|not enough|low) ?(funds|balance|float)|balance (is )?insufficient",
    ErrorCode.INVALID_ACCOUNT: r"(invalid|unknown|wrong|incorrect|unregistered|inactive|closed|no such) ?"
    r"(bank )?(account|msisdn|phone|number|recipient|payee|beneficiary|iban|wallet)"
    r"|(account|msisdn|number|recipient|payee|beneficiary|subscriber|wallet) ?(is )?"
    r"(not ?found|not registered|invalid|closed|inactive|does not exist)",
    ErrorCode.DUPLICATE: r"duplicate|already exists?",
    ErrorCode.TIMEOUT: r"timed? ?out|^(http )?(408|504)$",
    ErrorCode.PARTNER_OUTAGE: r"outage|unavailable|maintenance|bad gateway|\bdown(time)?\b|^(http )?50[23]$",
    ErrorCode.AUTH: r"unauthori[sz]ed|authenticat|(invalid|expired) (token|credentials|api key)|^(http )?401$",
    ErrorCode.INVALID_REQUEST: r"(invalid|bad|unsupported) ?(request|amount|currency|parameter)|validation",
    ErrorCode.DECLINED: r"declined|compliance|sanction|fraud|blocked|\baml\b",
    ErrorCode.TRANSIENT: r"transient|temporary|try again|internal (server |processing )?error|^(http )?500$",
}
_ERROR_CODES = {code.replace("_", " "): code for code in ErrorCode}

_UNDOING = "(reversal|reversed|reverse|void|voided|cancelled)"
_FEE = "(fees?|commission|levy|excise( duty)?|vat)"
_WHOSE = "(customer |payout |transfer )?"
_ENTRY_TYPES = {
    EntryMeaning.CHARGE: f"{_WHOSE}charged?|charges|collection",
    EntryMeaning.REFUND: f"{_WHOSE}refund(s|ed)?",
    EntryMeaning.CHARGE_REVERSAL: f"{_UNDOING} (of )?(a |the )?charge|charge {_UNDOING}",
    EntryMeaning.REFUND_REVERSAL: f"{_UNDOING} (of )?(a |the )?refund|refund {_UNDOING}",
    EntryMeaning.REVERSAL: "reversal|storno",
    EntryMeaning.NOTHING: rf"(.* )?{_FEE}( .*)?|(bank|service) charges?|interest|top ?up|deposit|funding"
    "|(opening|closing)( balance)?|(sub)?total",
}
# How a description begins. Further in, such a word may be the customer's own, as in "School fees".
DESCRIBES_A_FEE = (
    rf"(?i)^(({_UNDOING}|refund) (of )?)?((transfer|transaction|service|payout|bank|processing|sending|monthly) )?"
    rf"{_FEE}\b|^(bank|service) charges?\b"
)
DESCRIBES = {each: rf"(?i)^({_ENTRY_TYPES[each]})\b" for each in _ENTRY_TYPES if each.endswith("_reversal")}

_AT = "(at|on|date|time|datetime|timestamp)(utc|gmt)?"
_ID = "(ref|reference|id|no|number)"
_RECIPIENT = "(recipient|beneficiary|payee|receiver|destination)"
_PARTNER = "(partner|provider|vendor|gateway|psp|processor)"
_CURRENCY = Column("currency", "(payout)?(currency|ccy)(code)?", label="Currency")
_REFERENCE = "(our|payout|payment|client|order)?(ref|reference)(no|number|id)?"

HISTORY_COLUMNS = [
    Column("reference", _REFERENCE, required=True, label="Payout's reference"),
    Column("amount", "(payout|payment)?amount", required=True),
    _CURRENCY,
    Column("partner", "(partner|vendor|gateway|psp|processor|aggregator)(name|slug|code)?", label="Partner"),
    Column(
        "status",
        "(payout|payment|transfer|transaction|txn|final)?status",
        required=True,
        choices=[
            ("paid", "Paid"),
            ("failed", "Failed: no money moved"),
            ("returned", "Paid, and then returned"),
            ("pending", "Pending: the partner has it"),
            ("unknown", "Not known: it may have been paid"),
            _LEAVE_OUT,
        ],
        usual_meanings=HISTORY_STATUSES,
    ),
    Column("sent_at", f"(sent|submitted){_AT}|(date|time)?sent", required=True, label="Time sent"),
    Column(
        "finished_at", f"(finished|completed|completion){_AT}|(date|time)?(finished|completed)", label="Time finished"
    ),
    Column("transfer", f"transfer{_ID}?", label="Reference that the partner was sent"),
    Column("receipt", f"receipt({_ID}|code)?|utr", label="Partner's receipt"),
    Column("error", "(error|failure)(code)?", label="Error", choices=_CODES),
    Column(
        "error_text", "(error|failure|fail)(message|reason|description|text)", label="Error's message", choices=_CODES
    ),
    Column("name", f"{_RECIPIENT}?(full)?name", label="Recipient's name"),
    Column("account", f"{_RECIPIENT}?(bank)?account(no|number)?", label="Recipient's account"),
    Column("country", f"{_RECIPIENT}?country(code)?", label="Country"),
    Column(
        "method",
        f"({_RECIPIENT}|payout|payment)?method",
        label="Method",
        choices=[("mobile_money", "Mobile money"), ("bank", "Bank"), ("other", "Another")],
        usual_meanings=METHODS | meaning("mobile_money", "wallet, mpesa, m pesa"),
    ),
    Column("provider", f"{_RECIPIENT}?(provider|network|operator|mno)", label="Network or bank"),
    Column("created_at", f"(created|initiated|requested){_AT}|(date)?created", label="Time made, if none was sent"),
]
LEDGER_COLUMNS = [
    Column("reference", _REFERENCE, required=True, label="Payout's reference, or text that has it"),
    Column("date", "(posting|posted|entry|booking|transaction)?date|postedat", required=True),
    Column("amount", "amount", label="Amount"),
    _CURRENCY,
    Column("debit", "(debit|dr)s?(amount)?", label="Debit"),
    Column("credit", "(credit|cr)s?(amount)?", label="Credit"),
    Column("type", "(entry|transaction|txn)?type", label="Type", choices=EntryMeaning.choices),
    Column("description", "description|narration|narrative|memo|particulars", label="Description"),
    Column("id", "(entry|line)?id|entry(no|number)", label="Entry's own ID"),
    Column("time", "time", label="Time, if apart from the date"),
    Column(
        "side",
        "side|direction|debitcredit|creditdebit|drcr|crdr|dc",
        label="Side (DR or CR)",
        choices=[("debit", "Debit"), ("credit", "Credit")],
        usual_meanings=SIDES,
    ),
    Column(
        "status",
        "(entry|posting)?status",
        label="Status",
        choices=[("counts", "It counts"), _LEAVE_OUT],
        usual_meanings=_POSTINGS,
    ),
    Column("book", "(?!)", label="Account, if the file has several", choices=[("counts", "Read it"), _LEAVE_OUT]),
]
COLUMNS = {ImportKind.HISTORY: HISTORY_COLUMNS, ImportKind.LEDGER: LEDGER_COLUMNS}

# Headings that will do for a field that has no better one, in the order in which they are tried.
SECOND_CHOICES = {
    ImportKind.HISTORY: [
        ("reference", "(payout|payment|order)id"),
        ("status", "state|result|outcome"),
        ("sent_at", "(transaction|payout|payment)?date|datetime|timestamp"),
        ("finished_at", f"(settled|paid|finali[sz]ed){_AT}"),
        ("receipt", f"{_PARTNER}(transaction|txn)?{_ID}"),
        ("name", _RECIPIENT),
        ("account", f"{_RECIPIENT}?(msisdn|phone|mobile|iban)(no|number)?"),
    ],
    ImportKind.LEDGER: [
        ("reference", "(payout|payment|order)id"),
        ("date", f"(created|booked|value){_AT}|datetime|timestamp"),
        ("type", "kind"),
        ("description", "details|notes?"),
        ("id", f"(journal|transaction|txn|voucher){_ID}"),
    ],
}
# And those that are only offered on the mapping screen, for a person to check.
GUESSES = {
    ImportKind.HISTORY: [
        ("status", ".*(status|state|result|outcome).*"),
        ("amount", ".*(amount|amt|value|montant|betrag).*"),
        ("currency", ".*(currency|ccy|cur|devise)"),
        ("partner", f"{_PARTNER}.*|rail|route|channel"),
        ("finished_at", ".*(finish|complet|settle|updated|done).*"),
        ("sent_at", ".*(sent|creat|date|time|when).*"),
        ("receipt", ".*(receipt|confirmation).*"),
        ("reference", ".*ref.*"),
        ("reference", ".*id"),
        ("error", ".*(err|fail|reason).*"),
        ("account", "(?!.*(name|sender)).*(account|msisdn|phone|mobile|iban).*"),
    ],
    ImportKind.LEDGER: [
        ("date", ".*(date|datum|fecha|posted).*"),
        ("debit", "(debit|débit|soll|withdraw|paidout|moneyout).*"),
        ("credit", "(credit|crédit|haben|deposit|paidin|moneyin).*"),
        ("amount", ".*(amount|amt|value|montant|betrag).*"),
        ("currency", ".*(currency|ccy|cur|devise)"),
        ("description", ".*(descr|narrat|detail|memo|text|libell).*"),
        ("reference", ".*(ref|payout).*"),
    ],
}


def usual_meaning(column: Column, word: str) -> str | None:
    """What a word means if no mapping says."""
    if column.name in ("error", "error_text"):
        return _ERROR_CODES.get(word) or next((code for code in _ERRORS if re.search(_ERRORS[code], word)), None)
    if column.name == "type":
        return SIDES.get(word) or next((each for each in _ENTRY_TYPES if re.fullmatch(_ENTRY_TYPES[each], word)), None)
    return column.usual_meanings.get(_BEFORE_A_STATUS.sub("", word) if column.name == "status" else word)
