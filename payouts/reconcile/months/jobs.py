from contextlib import suppress

from payouts.jobs.worker import Worker
from payouts.models import SignOff
from payouts.reconcile import locks
from payouts.reconcile.months.exports import TITLES, Exports
from payouts.reconcile.months.figures import Figures
from payouts.reconcile.months.month import Month
from payouts.store import files


def freeze_exports() -> None:
    """Makes the files of the months that were signed off. A partner that is busy waits for the next run."""
    waiting = SignOff.objects.filter(files__isnull=True)
    for sign_off in list(waiting.select_related("partner").order_by("id")):
        with suppress(locks.BusyError), locks.partner_locked(sign_off.partner_id, wait_seconds=0), Worker.beating():
            if (unmade := waiting.filter(id=sign_off.id)).exists():  # another worker may have had the lock first
                unmade.update(files=_files_of(sign_off))


def _files_of(sign_off: SignOff) -> dict[str, str]:
    exports = Exports(Month(sign_off.partner, sign_off.currency, sign_off.month), Figures.of(sign_off), sign_off)
    return {name: str(files.keep(piece.encode() for piece in exports.pieces(name))) for name in TITLES}
