"""A number with its noun."""


def count_of(number: int, noun: str) -> str:
    """Such as "1 payout" or "2,500 payouts", for a noun whose plural ends in a plain s."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
