"""Which faults the twins are given, and how often."""

from random import Random

from partners.sandbox.behaviour import Fault, Script

# The vendor's own word is false or is taken back, which no sender can prevent.
LIES = (
    *(Fault.WRONG_AMOUNT, Fault.VANISH, Fault.REVERSE),
    *(Fault.BOOK_TWICE, Fault.BOOK_NOTHING, Fault.BOOK_MORE, Fault.BOOK_UNNAMED, Fault.BOOK_A_FAILURE),
)
OF_SENDS = tuple(fault for fault in Fault if fault is not Fault.NONE)
OF_CHECKS = (
    *(Fault.DOWN, Fault.HTML_400, Fault.RATE_LIMIT, Fault.BAD_CREDENTIALS, Fault.LOSE_REQUEST),
    *(Fault.DROP_REPLY, Fault.SLOW_REPLY, Fault.HTML_502, Fault.STRANGE_STATUS),
)
OF_WATCHED_SENDS = (
    *(Fault.DOWN, Fault.LOSE_REQUEST, Fault.DROP_REPLY, Fault.SLOW_REPLY, Fault.HTML_502, Fault.LAND_LATE),
    *(Fault.PROVIDER_CLOSED, Fault.NO_SUCH_ACCOUNT, Fault.BLOCKED, Fault.GLITCH, Fault.STALL),
)

WATCHED_CHANCE = 0.04  # since there are few of those
USUAL_CHANCE = 0.005
RARE_CHANCE = 0.0005
_STOP_A_PARTNER = (Fault.RATE_LIMIT, Fault.BAD_CREDENTIALS, Fault.NOT_PERMITTED)


def script(faults: tuple[Fault, ...], random: Random) -> Script:
    """Each fault once, so that even a short drill meets them all, and then each by chance."""
    chances = {fault: RARE_CHANCE if fault in (*LIES, *_STOP_A_PARTNER) else USUAL_CHANCE for fault in faults}
    return Script(random.sample(faults, len(faults)), chances)
