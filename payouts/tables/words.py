"""Words that mean the same in anybody's table, as `mappings.word_in` gives them."""


def meaning(choice: str, words: str) -> dict[str, str]:
    return dict.fromkeys(words.split(", "), choice)


# "Processed", "sent" and "error" mean different things in different systems, so a person is asked about them.
USUAL_STATUSES = {
    **meaning("paid", "paid, success, successful, succeeded, completed, complete, settled, booked, posted"),
    **meaning("failed", "failed, failure, unsuccessful, not paid, rejected, declined, cancelled, canceled"),
    **meaning("failed", "expired, abandoned, blocked"),
    **meaning("pending", "pending, processing, in progress, queued, enqueued, submitted, accepted, initiated"),
    **meaning("returned", "returned, reversed, bounced"),
}
METHODS = {
    **meaning("mobile_money", "mobile money, mobilemoney, mobile, momo, mobile wallet"),
    **meaning("bank", "bank, bank transfer, bank account"),
}
