"""How a sandbox account is told to behave."""

from decimal import Decimal
from enum import StrEnum

from msgspec import Struct, field


class Fault(StrEnum):
    NONE = "none"
    # The request is not acted on. These suit sends and checks alike.
    DOWN = "down"
    HTML_400 = "html_400"
    RATE_LIMIT = "rate_limit"
    BAD_CREDENTIALS = "bad_credentials"
    LOSE_REQUEST = "lose_request"
    # The request is acted on, and its reply goes wrong. These suit both too.
    DROP_REPLY = "drop_reply"
    SLOW_REPLY = "slow_reply"
    HTML_502 = "html_502"
    STRANGE_STATUS = "strange_status"
    # A send is refused.
    NOT_PERMITTED = "not_permitted"
    PROVIDER_CLOSED = "provider_closed"
    BAD_REQUEST = "bad_request"
    # A send is accepted, and then fails.
    NO_SUCH_ACCOUNT = "no_such_account"
    RECIPIENT_LIMIT = "recipient_limit"
    BLOCKED = "blocked"
    GLITCH = "glitch"
    # Something else happens to the transfer.
    LAND_LATE = "land_late"
    STALL = "stall"
    VANISH = "vanish"
    WRONG_AMOUNT = "wrong_amount"
    REVERSE = "reverse"
    LOSE_CALLBACK = "lose_callback"
    EARLY_CALLBACK = "early_callback"
    # The API tells one story, and the statement another.
    BOOK_TWICE = "book_twice"
    BOOK_NOTHING = "book_nothing"
    BOOK_MORE = "book_more"
    BOOK_UNNAMED = "book_unnamed"
    BOOK_A_FAILURE = "book_a_failure"


class Script(Struct, forbid_unknown_fields=True):
    """The faults for one kind of request."""

    next: list[Fault] = []  # one for each request, until they run out
    chances: dict[Fault, float] = {}  # after that; a chance of 1 is always


class Behaviour(Struct, forbid_unknown_fields=True):
    sends: Script = field(default_factory=Script)
    checks: Script = field(default_factory=Script)
    networks: dict[str, Script] = {}  # by the provider code in a send. For those sends, in place of `sends`.
    reply_seconds: float = 0
    settle_seconds: float = 0  # from accepting a transfer to its outcome
    late_seconds: float = 2  # how slow a slow reply is, and how late a late landing or a reversal
    retry_after_seconds: int = 1
    balance: Decimal | None = None  # None has no end
    currency: str = "ZMW"
    fee: Decimal = Decimal(0)  # for each payment. Only statements show it.
    callback_url: str = ""  # for a vendor that has one address for all transfers
