from dataclasses import dataclass
from random import Random

from project.drill.callers import Callers
from project.drill.happenings import Tally
from project.drill.operators import Operator
from project.drill.records import Records
from project.drill.rig import Rig
from project.drill.vendors import Vendors
from project.drill.web import Web


@dataclass(frozen=True, kw_only=True)
class Stage:
    """Everything that takes part in a drill."""

    rig: Rig
    vendors: Vendors
    records: Records
    api: Web
    callers: Callers
    operator: Operator
    approver: Operator
    random: Random
    tally: Tally
