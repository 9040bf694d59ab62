"""Loads a sender's history from JSON Lines. A file with a bad line stores nothing."""

from collections.abc import Callable, Iterable, Sequence
from http import HTTPStatus
from itertools import groupby
from typing import NamedTuple

from partners import strict_json
from payouts.intake.observations import Admission, Observed, read_observation, store_observations
from payouts.intake.results import Refused, invalid, repeated
from payouts.store.registry import PartnerRegistry, load_registry

CHUNK = 1000  # observations in one transaction, which must stay short for the event feed's sake
MAX_BAD_LINES = 20
MAX_LINES = 500_000  # all are checked against each other in memory before any is stored
MAX_LINES_WITH_BLANKS = 2 * MAX_LINES


class Imported(NamedTuple):
    new: int
    known: int
    problems: list[str]


def import_observations(
    lines: Sequence[str], progress: Callable[[int, int], None] = lambda done, total: None
) -> Imported:
    if len(lines) > MAX_LINES_WITH_BLANKS or sum(1 for line in lines if line.strip()) > MAX_LINES:
        return Imported(0, 0, [f"A file may have up to {MAX_LINES:,} lines. Split it, keeping each payout in one."])
    registry = load_registry()
    numbered: list[tuple[int, Observed]] = []
    problems = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        read = _read(line, registry)
        if isinstance(read, Observed):
            numbered.append((number, read))
            continue
        problems.append(f"line {number}: {read}")
        if len(problems) == MAX_BAD_LINES:
            break
    if not problems:
        observations = [each for _, each in numbered]
        problems = _problems(numbered, Admission(observations).admit(observations))
    if problems:
        return Imported(0, 0, problems)

    statuses: list[HTTPStatus] = []
    for chunk in _chunks(numbered):
        results = store_observations([each for _, each in chunk], registry)
        problems += _problems(chunk, results)  # only where the API took a conflicting payout meanwhile
        statuses += [result.status for result in results]
        progress(len(statuses), len(numbered))
    return Imported(statuses.count(HTTPStatus.CREATED), statuses.count(HTTPStatus.OK), problems)


def _read(line: str, registry: PartnerRegistry) -> Observed | Refused:
    try:
        item = strict_json.loads(line)
    except strict_json.RepeatedKeyError as error:
        return repeated(strict_json.repeated_key(error.document))
    except (ValueError, RecursionError) as error:
        return invalid("", f"Not JSON ({getattr(error, 'msg', 'too large')}). Each line must be one whole observation.")
    return read_observation(item, registry, imported=True)


def _problems(numbered: list[tuple[int, Observed]], results: Iterable[object]) -> list[str]:
    pairs = zip(numbered, results, strict=True)
    return [f"line {number}: {result}" for (number, _), result in pairs if isinstance(result, Refused)][:MAX_BAD_LINES]


def _chunks(numbered: list[tuple[int, Observed]]) -> Iterable[list[tuple[int, Observed]]]:
    """A payout's whole history goes in together, so that no worker acts on half of it."""

    def reference(pair: tuple[int, Observed]) -> str:
        return pair[1].payout.reference

    chunk: list[tuple[int, Observed]] = []
    for _, history in groupby(sorted(numbered, key=reference), reference):
        chunk += history
        if len(chunk) >= CHUNK:
            yield chunk
            chunk = []
    if chunk:
        yield chunk
