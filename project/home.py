"""The folder that holds an installation's data, generated secrets, file locks and private servers."""

import base64
import fcntl
import hashlib
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

INHERITED_SETTINGS = re.compile("PAYOUTDESK_.*|DATABASE_URL|REDIS_URL|DJANGO_SETTINGS_MODULE")
FINDINGS = "findings.txt"
# The private PostgreSQL's users. The web app and the workers own no table, so they cannot take a guard off one.
OWNER_USER, APP_USER = "payoutdesk", "payoutdesk_app"


def home() -> Path:
    if given := os.environ.get("PAYOUTDESK_HOME"):
        path = Path(given).expanduser().resolve()
    elif os.geteuid() == 0:
        path = Path("/var/lib/payoutdesk")
    else:
        path = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "payoutdesk"
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SystemExit(f"Cannot create {path}: {error.strerror}. Set PAYOUTDESK_HOME to a folder of yours.") from None
    if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
        raise SystemExit(f"Cannot write to {path}. Set PAYOUTDESK_HOME to a folder of yours.")
    return path


@contextmanager
def throwaway_home() -> Iterator[None]:
    """For the drill, before Django reads its settings.

    No setting of a real installation reaches it. It is kept only if it holds findings.
    """
    for name in list(filter(INHERITED_SETTINGS.fullmatch, os.environ)):
        del os.environ[name]
    folder = Path(tempfile.mkdtemp(prefix="payoutdesk-drill-"))
    os.environ.update(
        PAYOUTDESK_HOME=str(folder), PAYOUTDESK_LOG_LEVEL="error", DJANGO_SETTINGS_MODULE="project.settings"
    )
    try:
        yield
    finally:
        if not (folder / FINDINGS).exists():
            shutil.rmtree(folder)


def socket_folder(of: Path | None = None) -> Path:
    """Outside the home, because a socket's path must be short."""
    owner = f"{os.geteuid()}:{of or home()}"
    return Path("/tmp", f"payoutdesk-{hashlib.sha256(owner.encode()).hexdigest()[:16]}")


def private_database_url(user: str) -> str:
    return f"postgres://{user}@/payoutdesk?host={socket_folder()}"


def secret(name: str, size_bytes: int = 32) -> str:
    """From the environment as PAYOUTDESK_<NAME>, or else made on first use and kept in the home."""
    if given := os.environ.get(f"PAYOUTDESK_{name.upper()}"):
        return given
    path = home() / name
    if not path.exists():
        # Linked into place, so that of two first starts only one secret survives, and whole.
        with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(base64.urlsafe_b64encode(secrets.token_bytes(size_bytes)))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip()


def replace_secret(name: str, value: str) -> None:
    """Whole, and on the disk before this returns, since what is encrypted next depends on it."""
    with tempfile.NamedTemporaryFile("w", dir=home(), delete=False) as draft:
        draft.write(value)
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).replace(home() / name)
    folder = os.open(home(), os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


@contextmanager
def locked(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[IO[str]]:
    """The kernel drops a file lock when its last holder dies, so it tells the truth even after a kill."""
    with path.open("a+") as file:
        fcntl.flock(file, mode)
        yield file


def try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def unfinished_restore() -> Path:
    """Holds what a restore has read from the records that it replaces, until that is carried over."""
    return home() / "unfinished-restore.json"
