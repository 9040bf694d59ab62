"""From recent payouts to a network's status, and from all the statuses to a cause. It reads no database or clock."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from enum import Enum, StrEnum, auto
from math import log
from typing import NamedTuple

from payouts.base.networks import NO_NETWORK, PartnerNetwork

DOWN_ABOVE = 0.5  # the shares of payouts that fail
DEGRADED_ABOVE = 0.05
CHANCE = 1 / 30  # that a run passes a test by luck, at most. Five payouts in a row just pass that for `DOWN_ABOVE`.
RUN_CHANCE = 1 / 1000  # the same for a run with no fault, since there are many runs to choose from
MIN_PAYOUTS = 5  # fewer faults, or successes, prove nothing
SHORTEST_RUN = timedelta(seconds=30)  # at high volume, a few good seconds are no recovery
LIKE_SHARE = 0.25  # of a network's fault rate. A much milder trouble elsewhere is another trouble.


class HealthStatus(StrEnum):
    DOWN = "down"
    DEGRADED = "degraded"
    OK = "ok"
    NO_DATA = "no_data"

    @property
    def is_failing(self) -> bool:
        return self in (HealthStatus.DOWN, HealthStatus.DEGRADED)


class HealthCause(StrEnum):
    NETWORK = "network"
    PARTNER = "partner"


class AttemptResult(Enum):
    GOOD = auto()  # also where the recipient's account was at fault, since the network answered
    FAULT = auto()  # also where it was accepted and left hanging
    WAITING = auto()  # accepted, and too young to tell
    OUR_ERROR = auto()


class Votes(NamedTuple):
    """Payouts that fared alike at about one time. Each votes with its first attempt and, if it has more, its last."""

    age: timedelta
    result: AttemptResult
    payouts: int = 1
    is_retry: bool = False  # it can show a recovery, but no trouble: one payout may be retried many times
    is_new: bool = True  # since the network last went down or mended
    opened_breaker: bool = False  # a send that failed just before the partner's breaker opened


class Assessment(NamedTuple):
    status: HealthStatus
    fault_share: float = 0  # of payouts' first attempts
    is_proven: bool = False  # enough payouts have just got through to vouch for the network and for the partner


def judge(votes: Sequence[Votes], *, was_down: bool = False) -> Assessment:
    """A network that `was_down` stays so until newer payouts prove otherwise, or no fault is left."""
    firsts, everything = _tally(each for each in votes if not each.is_retry), _tally(votes)
    share = firsts[AttemptResult.FAULT] / (firsts.total() or 1)
    new = [each for each in votes if each.is_new and each.result is not AttemptResult.OUR_ERROR]
    is_down = _fails_more_than(DOWN_ABOVE, new)
    if is_down or (is_down is None and was_down and everything[AttemptResult.FAULT]):
        return Assessment(HealthStatus.DOWN, share)
    if _fails_more_than(DEGRADED_ABOVE, new):
        return Assessment(HealthStatus.DEGRADED, share)
    has_only_faults = everything[AttemptResult.FAULT] == everything.total()
    if has_only_faults:  # and too few of them, or nothing at all
        return Assessment(HealthStatus.NO_DATA, share)
    latest = _tally(_latest(votes))
    is_proven = everything[AttemptResult.GOOD] >= MIN_PAYOUTS and latest[AttemptResult.FAULT] < latest.total() / 2
    return Assessment(HealthStatus.OK, share, is_proven)


def judge_apart_from_breaker(votes: Sequence[Votes]) -> Assessment:
    """Without the run that opened the breaker, which a blip at the partner or on our side explains as well."""
    return judge([each._replace(is_new=True) for each in votes if not each.opened_breaker])


def causes(judged: Mapping[PartnerNetwork, Assessment]) -> dict[PartnerNetwork, HealthCause | None]:
    """For those that are failing."""
    failing = {key: each for key, each in judged.items() if each.status.is_failing}
    proven = [key for key, each in judged.items() if each.is_proven]
    return {key: _cause(key, failing, proven) for key in failing}


def _cause(
    key: PartnerNetwork, failing: Mapping[PartnerNetwork, Assessment], proven: Sequence[PartnerNetwork]
) -> HealthCause | None:
    least = LIKE_SHARE * failing[key].fault_share
    alike = [other for other, each in failing.items() if each.status is HealthStatus.DOWN or each.fault_share >= least]
    working = [*proven, *failing.keys() - alike]

    def fails_too(one: PartnerNetwork) -> bool:
        return any(other.partner == one.partner and other.network != one.network for other in alike)

    def is_wholly_failing(one: PartnerNetwork) -> bool:
        return fails_too(one) and not any(other.partner == one.partner for other in working)

    def elsewhere(keys: Iterable[PartnerNetwork]) -> list[PartnerNetwork]:
        same = (other for other in keys if other.network == key.network and key.provider != NO_NETWORK)
        return [other for other in same if other.partner != key.partner]

    if is_wholly_failing(key):
        return HealthCause.PARTNER
    # Against a partner that gets through, one that fails everywhere says nothing of the network.
    if any(not (is_wholly_failing(other) and elsewhere(working)) for other in elsewhere(alike)):
        return HealthCause.NETWORK
    return HealthCause.PARTNER if elsewhere(working) or fails_too(key) else None


def _fails_more_than(limit: float, votes: Sequence[Votes]) -> bool | None:
    """The shortest recent run that is sure either way decides. None where none is.

    A payout that is still waiting counts against whichever answer is being proved. So that those do not hide a network
    that leaves payouts hanging, the run before the oldest of them is also tested alone.
    """
    whole = _tally(each for each in votes if not each.is_retry)
    waiting_for = max((each.age for each in votes if each.result is AttemptResult.WAITING), default=timedelta.min)
    recent, firsts, older = Counter[AttemptResult](), Counter[AttemptResult](), Counter[AttemptResult]()
    for age, step in _steps(votes):
        recent += _tally(step)
        firsts += (new_firsts := _tally(each for each in step if not each.is_retry))
        if age > waiting_for:
            older += new_firsts
        if _is_above(limit, firsts) or _is_above(limit, older):
            return True
        if _is_below(limit, recent) or _has_stopped_failing(recent, whole):
            return False
    return None


def _steps(votes: Sequence[Votes]) -> Iterator[tuple[timedelta, list[Votes]]]:
    """From the newest back. The first step is at least `SHORTEST_RUN` long."""
    first_until = min((each.age for each in votes), default=timedelta()) + SHORTEST_RUN
    steps = defaultdict[timedelta, list[Votes]](list)
    for each in votes:
        steps[max(each.age, first_until)].append(each)
    for _, step in sorted(steps.items()):
        yield min(each.age for each in step), step


def _latest(votes: Sequence[Votes]) -> list[Votes]:
    return next((step for _, step in _steps(votes)), [])


def _is_above(limit: float, tally: Counter[AttemptResult]) -> bool:
    faults, total = tally[AttemptResult.FAULT], tally.total()
    return faults >= MIN_PAYOUTS and faults > limit * total and _is_no_chance(faults, total, limit)


def _is_below(limit: float, tally: Counter[AttemptResult]) -> bool:
    total = tally.total()
    others = total - tally[AttemptResult.GOOD]
    return others < limit * total and _is_no_chance(others, total, limit)


def _has_stopped_failing(recent: Counter[AttemptResult], whole: Counter[AttemptResult]) -> bool:
    """A run of successes that the faults before it would hardly have allowed. It is quicker than `_is_below`."""
    good = recent[AttemptResult.GOOD]
    if good < MIN_PAYOUTS or recent[AttemptResult.FAULT] or good < recent[AttemptResult.WAITING]:
        return False
    faults = whole[AttemptResult.FAULT]
    earlier = max(whole.total() - recent.total(), faults, 1)
    return (1 - faults / earlier) ** good < RUN_CHANCE


def _is_no_chance(count: int, total: int, rate: float) -> bool:
    """By the Chernoff bound on the binomial tail, which holds however few there are."""
    parts = ((count, rate), (total - count, 1 - rate))
    return sum(part * log(part / total / expected) for part, expected in parts if part) >= -log(CHANCE)


def _tally(votes: Iterable[Votes]) -> Counter[AttemptResult]:
    tally = Counter[AttemptResult]()
    for each in votes:
        tally[each.result] += each.payouts
    return tally
