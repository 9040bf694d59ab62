"""A list of things to do, each of which ticks itself off. `templates/components/steps.html` shows one."""

from typing import NamedTuple


class SetupStep(NamedTuple):
    title: str
    why: str
    link: str
    button: str
    is_done: bool
    permission: str = "payouts.reconcile"
    who: str = "someone in finance"  # to ask, for a reader who lacks the permission
