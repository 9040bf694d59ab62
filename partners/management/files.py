from pathlib import Path

from django.core.management import CommandError


def read_text(path: Path, errors: str = "strict") -> str:
    try:
        return path.read_text("utf-8-sig", errors)
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise CommandError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
