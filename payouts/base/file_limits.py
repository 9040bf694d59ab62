"""How large a file may be. The readers of statements use these without Django."""

MAX_UPLOAD_BYTES = 20 * 2**20  # payout files, answers and evidence, which are read in memory
MAX_STATEMENT_BYTES = 256 * 2**20
MAX_IMPORT_BYTES = 1024 * 2**20  # history and ledgers, by command. The browser takes as much as of a statement.


def too_large(limit: int) -> str:
    """What a person is told of a file of more than `limit` bytes."""
    return f"The file is larger than {limit // 2**20} MB. Split it, or choose a smaller one."
