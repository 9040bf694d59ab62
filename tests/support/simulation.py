"""One payout's story, with a bad network, freezing workers and busy operators, judged by the vendors' books."""

from datetime import timedelta

from partners.readings import CallKind
from payouts.policy.facts import (
    Approve,
    CallSlot,
    CheckNow,
    MoveToPartner,
    NeverSend,
    NotAllowedError,
    Propose,
    Reject,
    Retry,
    Stop,
)
from payouts.policy.snapshot import OpenDecision, Recipient
from payouts.policy.states import REFUNDABLE, DecisionKind, State
from tests.support.story import Story

UNKNOWN = ("unknown", "timeout")
FINAL_SECONDS = 900
SPANS = (2, 40, 400, 1000)  # seconds, on either side of a lease, of the wait for a resend, and of the deadline


class Simulation:
    watched = False

    def __init__(self, random):
        self.random = random
        final = self.random.choice([None, FINAL_SECONDS])
        self.story = Story(partners=("a", "b"), not_found_final_seconds=final, watched=self.watched)
        self.books = {}  # by partner and reference
        self.waiting = []  # what is on its way: (the time by which it must happen or None, the action)
        self.stated = {}  # the lines of each transfer that statements have shown
        self.misstated = {}  # those of a wrong statement, until it is withdrawn
        self.calm = False
        self.meddling, self.misleading = self.random.choice([0.5, 6]), self.random.choice([0, 1])

    def bad_luck(self, chance):
        return not self.calm and self.random.random() < chance

    def later(self, action, within=None):
        self.waiting.append((within and self.story.now + timedelta(seconds=within), action))

    def land(self, address):
        if address in self.books:
            return ("accepted", "duplicate")
        self.books[address] = ("accepted",)
        self.later(lambda: self.settle(address))
        return ("accepted",)

    def settle(self, address):
        failures = [("failed", code) for code in ("transient", "invalid_account", "declined", "unrecognised")]
        outcome = self.books[address] = self.random.choice(failures) if self.bad_luck(0.5) else ("paid",)
        for said in (outcome, ("accepted",)):
            signed = self.bad_luck(0.5)
            self.later(lambda said=said, signed=signed: self.call_back(address, said, signed))

    def call_back(self, address, said, signed):
        if transfer := self.story.payout.find_transfer(*address):
            self.story.callback(*said, transfer=transfer.number, authenticated=signed)

    def unless_restored(self, action):
        """A worker is stopped before a restore. What is on its way to a vendor goes on."""
        recovery = self.story.context.recovery
        self.later(lambda: self.story.context.recovery is recovery and action())

    def make(self, lease):
        address = self.story.address_of(lease)
        if lease.kind is CallKind.CHECK:
            said = UNKNOWN if self.bad_luck(0.2) else self.books.get(address, ("not_found",))
        elif self.bad_luck(0.35):
            said = self.random.choice(
                [
                    ("never_sent", "partner_outage"),
                    ("refused", "partner_outage"),
                    ("refused", "invalid_request"),
                    UNKNOWN,
                ]
            )
        elif self.bad_luck(0.3):
            self.later(lambda: self.land(address), within=FINAL_SECONDS - 1)
            said = UNKNOWN
        else:
            said = self.land(address)
            said = UNKNOWN if self.bad_luck(0.3) else said
        if not self.bad_luck(0.05):  # or the worker dies
            self.unless_restored(lambda: self.story.reply(lease, *said))

    def work(self):
        payout, now = self.story.payout, self.story.now
        dues = []
        if payout.send_at and payout.send_at <= now and payout.partner not in self.story.context.unavailable:
            dues.append(CallSlot(CallKind.SEND, payout.partner))
        if payout.check_at and payout.check_at <= now:
            dues.append(CallSlot(CallKind.CHECK, payout.check_partner))
        if not dues:
            return
        change = self.story.tell(self.random.choice(dues)).change
        assert not change.is_empty, "A worker would lease this payout again and again."
        if lease := change.started:
            if lease.kind is CallKind.SEND:
                self.judge_sending()
            self.unless_restored(lambda: self.make(lease))

    def judge_sending(self):
        told, control = self.story.told, self.story.payout.control
        assert not {"failed", "cancelled", "returned", "closed"} & set(told)
        assert (control.refunded, control.decision) == (False, None)
        if "paid" in told:
            since = self.story.events[len(told) - told[::-1].index("paid") :]
            decided = {event.payload["decision"].kind for event in since if "decision" in event.payload}
            assert decided & {"send_again", "correct_recipient"}, "It was called paid, and one person sent it again."

    def pass_time(self, seconds):
        until = self.story.now + timedelta(seconds=seconds)
        for item in [item for item in self.waiting if item[0] and item[0] <= until]:
            self.waiting.remove(item)
            item[1]()
        self.story.now = max(self.story.now, until)

    def deliver(self):
        if self.waiting:
            self.waiting.pop(self.random.randrange(len(self.waiting)))[1]()

    def meddle(self):
        partner, kind = self.random.choice("ab"), self.random.choice(list(DecisionKind))
        if kind is DecisionKind.PAID and ("paid",) not in self.books.values():
            kind = DecisionKind.NOT_PAID
        # People take "not found" for proof, so they wait until no send can still land.
        if kind is DecisionKind.NOT_PAID and any(deadline for deadline, _ in self.waiting):
            kind = DecisionKind.PAID_OUTSIDE
        # They ask the partner before they believe a statement's return, and do not deny their own payment.
        is_paid = ("paid",) in self.books.values() or self.story.payout.control.paid_outside
        if kind is DecisionKind.NOT_PAID and is_paid and (self.misstated or self.story.payout.control.paid_outside):
            kind = DecisionKind.SEND_AGAIN
        is_true = not self.waiting and all(said[0] == "failed" for said in self.books.values())
        recipient = Recipient("Amani", "ZM", "bank", "0013") if kind is DecisionKind.CORRECT_RECIPIENT else None
        facts = [
            *(
                Retry("one"),
                Retry("one", partner),
                MoveToPartner("one", partner),
                CheckNow("one"),
                Stop(State.CANCELLED, "one"),
            ),
            *(
                Propose(OpenDecision(id="d", kind=kind, proposed_by="one", recipient=recipient, written_word=is_true)),
                Approve("d", "two"),
            ),
            self.random.choice([NeverSend("one"), Reject("d", "two"), Approve("d", "two")]),
        ]
        try:
            self.story.tell(self.random.choice(facts))
        except NotAllowedError:
            self.story.unavailable(*self.random.sample(["a", "b"], self.random.randint(0, 1)))

    def import_statement(self):
        """It may be hours old. Vendor b takes the money as it accepts a transfer, and refunds it on failure."""
        for address, (status, *_) in self.books.items():
            number = self.story.payout.find_transfer(*address).number
            if address[0] == "b":
                lines = ["reserved", "refund"][: 1 + (status == "failed")]
            else:
                lines = {"paid": ["payment"], "failed": ["failed"]}.get(status, [])
            self.later(lambda lines=lines, number=number: self.import_lines(number, lines))

    def import_lines(self, number, lines):
        self.stated[number] = max(self.stated.get(number, []), lines, key=len)
        self.apply_lines(number)

    def import_wrong_statement(self):
        """Or withdraws the one that there is."""
        if self.misstated or not self.story.payout.transfers or self.story.payout.control.decision:
            self.withdraw_wrong_statement()
            return
        number = self.random.choice(self.story.payout.transfers).number
        self.misstated[number] = self.random.choice(
            [["payment"], ["return"], ["reserved"], ["payment", "return"], ["failed"]]
        )
        self.apply_lines(number)

    def withdraw_wrong_statement(self):
        for number in list(self.misstated):
            del self.misstated[number]
            self.apply_lines(number)

    def apply_lines(self, number):
        self.story.statements(*self.stated.get(number, []), *self.misstated.get(number, []), transfer=number)

    def judge(self):
        payout, paid = self.story.payout, list(self.books.values()).count(("paid",))
        live = list(self.books.values()).count(("accepted",))
        paid += payout.control.paid_outside
        assert paid + live <= 1, "It is paid twice."
        assert self.watched or sum(not transfer.closed for transfer in payout.transfers) <= 1
        # A caller refunds on these, so the money must neither have gone nor be able to, then or ever after.
        if refunds := [each for each in self.story.told if each in ("failed", "cancelled", "returned")]:
            assert paid + live == 0, "It is refunded, and paid."
            assert len(refunds) == 1, "It is refunded twice."
        if payout.state in (State.FAILED, State.CANCELLED, State.DEAD_LETTER):
            assert paid + live == 0, "It is given up here, and paid there."
        elif payout.state is State.PAID:
            assert paid == 1 or self.misstated, "It is called paid, on no evidence that stands."
        elif payout.state is not State.RETURNED:
            assert payout.send_at or payout.check_at or (payout.control.decision and payout.overdue) or self.is_idle()

    def is_idle(self):
        """Whether it rightly has nothing due."""
        return False

    def run(self):
        steps = [self.work, self.deliver, lambda: self.pass_time(self.random.choice(SPANS)), self.meddle]
        for _ in range(120):
            files = [self.import_statement, self.import_wrong_statement]
            self.random.choices([*steps, *files], [8, 8, 4, self.meddling, 0.3, self.misleading])[0]()
            self.judge()
        return self.calm_down()

    def calm_down(self):
        self.calm = True
        self.withdraw_wrong_statement()
        self.story.unavailable()
        for _ in range(12):
            self.pass_time(3600)
            for _ in range(4):
                self.work()
                while self.waiting:
                    self.deliver()
                    self.judge()
        payout = self.story.payout
        assert payout.state in (State.PAID, State.DEAD_LETTER, *REFUNDABLE) or payout.overdue
        assert (payout.state is State.PAID) == (("paid",) in self.books.values() or payout.control.paid_outside)
        return payout.state
