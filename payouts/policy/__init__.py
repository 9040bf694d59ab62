"""The money rules, as one pure function: `decide(payout, facts, context, now)` gives the change to write.

Facts add to a transfer's evidence. The state and the next step are then derived from the evidence alone, so replies
may come late, twice or in any order.
"""

from payouts.policy.decide import decide

__all__ = ["decide"]
